"""An advisor that prints a simulated robot's questions to the terminal, and reads the answers from stdin."""

import sys
import termios
from io import TextIOWrapper

from rich.console import Console

from whynot.assistance.question import Question
from whynot.assistance.reply_parser import EXAMPLE_REPLIES
from whynot.demo.terminal_map import render_terminal_map
from whynot.planning.decision import Decision
from whynot.simulation.robot import GridRobot

# A terminal that is too small for this map scrolls.
_MIN_MAP_COLUMN_COUNT = 40
_MIN_MAP_ROW_COUNT = 20
_RESERVED_ROW_COUNT = 10  # For the legend, the question and the answer.


class TerminalAdvisor:
    """Shows the ground-truth map with each question. After the end of stdin, it returns None for every question."""

    def __init__(self, robot: GridRobot, question_budget: int) -> None:
        self._robot = robot
        self._question_budget = question_budget
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._is_stdin_open = sys.stdin is not None
        if isinstance(sys.stdin, TextIOWrapper):
            sys.stdin.reconfigure(errors="replace")

    def __call__(self, question: Question) -> str | None:
        if not self._is_stdin_open:
            return None
        if question.again:
            self._console.print(question.again)
        else:
            if sys.stdin.isatty():  # What was typed before the question appeared cannot be a reply to it.
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
            self._print_question(question)
        try:
            return input("> ")
        except EOFError:
            self._is_stdin_open = False
            self._console.print("\nThe input has ended, so I will go on alone.", style="italic")
            return None

    def print_robot_reply(self, decision: Decision) -> None:
        """Print the robot's response to the user's answer, if `decision` has one."""
        if decision.exchange and self._is_stdin_open:
            self._console.print(decision.exchange.reply, style="italic")

    def _print_question(self, question: Question) -> None:
        console, robot = self._console, self._robot
        size = max(console.width, _MIN_MAP_COLUMN_COUNT), max(console.height - _RESERVED_ROW_COUNT, _MIN_MAP_ROW_COUNT)
        map_text = render_terminal_map(
            robot.traversability_map, question, robot.path, size, ascii_only=console.options.ascii_only
        )
        console.print()
        console.print(map_text, soft_wrap=True)
        console.print(
            f"\nQuestion {question.number} of at most {self._question_budget}, after {robot.distance_traveled_m:.0f} m."
        )
        console.print(question.text, style="bold")
        console.print(question.why)
        if question.number == 1:
            console.print(f"Left and right are the robot's. Say something like {EXAMPLE_REPLIES}.", style="dim")

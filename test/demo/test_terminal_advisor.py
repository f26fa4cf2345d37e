import io
import os
import select

from whynot import Navigator
from whynot.demo.scenario import DemoScenario
from whynot.demo.terminal_advisor import TerminalAdvisor
from whynot.simulation.agents import NavigatorAgent


def test_terminal_advisor_input_typed_before_question_is_discarded(monkeypatch):
    keyboard_fd, terminal_fd = os.openpty()

    class ReplyingOutput(io.StringIO):
        def write(self, text):
            if text == "> ":
                os.write(keyboard_fd, b"the second\n")
            return super().write(text)

    robot, decisions = DemoScenario().make_robot(has_camera=False), []
    with os.fdopen(terminal_fd) as stdin, os.fdopen(keyboard_fd):
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr("sys.stdout", ReplyingOutput())
        os.write(keyboard_fd, b"the first\n")
        select.select([stdin], [], [], 30)
        navigator = Navigator(estimator="geometric", advisor=TerminalAdvisor(robot, 1), questions=1, ask="first")
        NavigatorAgent(navigator, decisions.append)(robot)

    assert [decision.exchange.answer for decision in decisions if decision.exchange] == ["the second"]

"""The two modes of `whynot demo`: the robot explains a decision, or asks the user for directions."""

from collections.abc import Callable
from pathlib import Path

from whynot.demo.scenario import AnsweredQuery, DemoScenario
from whynot.demo.terminal_advisor import TerminalAdvisor
from whynot.errors import WhynotError
from whynot.explaining.explanation import runner_up, why_not
from whynot.navigation.navigator import Navigator
from whynot.planning.decision import Decision
from whynot.recording.events import OutcomeEvent
from whynot.recording.recorder import Recorder
from whynot.recording.trip_file import Recording
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.robot import GridRobot
from whynot.simulation.runner import Trajectory, run_episode
from whynot.terminal import print_text
from whynot.visualization.payload import ReportOptions


class GoalNotReachedError(WhynotError):
    """A demo's trip ended before its goal."""


def run_explanation_demo(scenario: DemoScenario, estimator: str, recording_path: Path) -> None:
    """Drive the episode, print the first explanation of a runner-up that has a counterfactual, and save the report."""
    recorder = Recorder(recording_path, pictures=True, strict=True)
    navigator = Navigator(estimator=estimator, recorder=recorder)
    query: AnsweredQuery | None = None

    def query_runner_up(decision: Decision) -> None:
        nonlocal query
        if not query and scenario.is_ready_for_query(decision) and (subgoal_id := runner_up(decision)) is not None:
            explanation = why_not(decision, subgoal_id)
            if explanation.changes:
                query = AnsweredQuery(decision, subgoal_id, explanation.summary, explanation.text)
                print_text(query, flush=True)

    print_text(scenario, flush=True)
    trajectory = _drive_to_goal(scenario.make_robot(), navigator, query_runner_up)
    recorder.add_event(OutcomeEvent(state="succeeded"))
    scenario.report_against_baseline(trajectory.path, query, recording_path, estimator)


def run_advice_demo(
    scenario: DemoScenario, estimator: str, recording_path: Path, *, question_budget: int, asking_policy: str
) -> None:
    """Drive the episode with the user as the advisor, then without advice, and save a report that compares the two."""
    robot = scenario.make_robot()
    advisor = TerminalAdvisor(robot, question_budget)
    recorder = Recorder(recording_path, pictures=True, strict=True)
    navigator = Navigator(
        estimator=estimator, recorder=recorder, advisor=advisor, questions=question_budget, ask=asking_policy
    )
    print_text(scenario, "It will ask you the way when it is unsure.", flush=True)
    trajectory = _drive_to_goal(robot, navigator, advisor.print_robot_reply)
    recorder.add_event(OutcomeEvent(state="succeeded"))
    decisions = Recording(recording_path).decisions()
    initial_query = next(((decision.id, None) for decision in decisions if decision.exchange), None)
    if initial_query is None:
        print_text("The robot was never unsure enough to ask. Try another --seed or --map.")
    print_text("\nDriving the same trip with no questions, to compare.", flush=True)
    baseline = _drive_to_goal(scenario.make_robot(), Navigator(estimator=estimator))
    options = ReportOptions(
        path=trajectory.path,
        other_paths={"Unaided": baseline.path},
        path_descriptions={"Unaided": "the same robot on the same trip, asking no questions"},
        question=initial_query,
    )
    scenario.report_results("with your advice", recording_path, options)


def _drive_to_goal(
    robot: GridRobot, navigator: Navigator, on_decision: Callable[[Decision], None] = lambda _: None
) -> Trajectory:
    trajectory = run_episode(robot, NavigatorAgent(navigator, on_decision))
    if not trajectory.reached:
        raise GoalNotReachedError(f"the robot stopped after {trajectory.distance_m:.1f} m without reaching the goal")
    return trajectory

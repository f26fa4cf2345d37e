"""`whynot demo`: one simulated trip, in one process, without ROS."""

from pathlib import Path
from typing import Annotated

from typer import Option

from whynot.cli.options import EstimatorOption, SeedOption
from whynot.cli.output import validate_output_path
from whynot.errors import ConfigError

_DEFAULT_QUESTION_BUDGET = 5
_DEFAULT_ASKING_POLICY = "learned"


def demo(
    world_name: Annotated[
        str | None, Option("--map", help="World to drive in: a map's YAML file, building:SEED or maze:SEED.")
    ] = None,
    seed: SeedOption = 0,
    estimator: EstimatorOption = "default",
    output_directory: Annotated[Path, Option("--out", help="Directory for the recording and report.")] = Path("out"),
    advise: Annotated[
        bool, Option("--advise", help="Act as the advisor: you see the true map, and the robot asks for directions.")
    ] = False,
    question_budget: Annotated[
        int | None,
        Option(
            "--questions",
            min=1,
            help="Maximum number of questions that the robot asks. Implies --advise.",
            show_default=str(_DEFAULT_QUESTION_BUDGET),
        ),
    ] = None,
    asking_policy: Annotated[
        str | None,
        Option(
            "--ask",
            help="Policy for when the robot asks: learned, first, random, or a policy file. Implies --advise.",
            show_default=_DEFAULT_ASKING_POLICY,
        ),
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Drive in real time, and serve a page from which to watch and steer the robot.")
    ] = False,
    host: Annotated[
        str | None,
        Option(
            help="With --live, the address to listen on. 0.0.0.0 opens the page to the network.",
            show_default="loopback",
        ),
    ] = None,
    port: Annotated[
        int | None, Option(min=0, max=65_535, help="With --live, the TCP port.", show_default="a free one")
    ] = None,
) -> None:
    """Drive to a goal in an unseen building, and ask the robot why it did not go another way; or tell it the way."""
    from whynot.demo.scenario import DEFAULT_WORLD, DemoScenario, find_unused_recording_path
    from whynot.demo.trips import run_advice_demo, run_explanation_demo
    from whynot.io import FileKind

    if not live and (host is not None or port is not None):
        raise ConfigError("--host and --port require --live")
    recording_path = find_unused_recording_path(output_directory, "demo")
    validate_output_path(recording_path, FileKind.RECORDING, may_exist=False)
    advise = advise or bool(question_budget or asking_policy)
    scenario = DemoScenario(world_name or DEFAULT_WORLD, seed, maximize_detour=advise)
    question_budget = question_budget or (_DEFAULT_QUESTION_BUDGET if advise else 0)
    asking_policy = asking_policy or _DEFAULT_ASKING_POLICY
    if live:
        from whynot.demo.live import DemoRobot, run_live_demo
        from whynot.live.config import ServerConfig

        robot = DemoRobot(scenario, estimator, output_directory, questions=question_budget, ask=asking_policy)
        run_live_demo(robot, ServerConfig(web_host=host or ServerConfig().web_host, web_port=port or 0))
    elif advise:
        run_advice_demo(
            scenario, estimator, recording_path, question_budget=question_budget, asking_policy=asking_policy
        )
    else:
        run_explanation_demo(scenario, estimator, recording_path)

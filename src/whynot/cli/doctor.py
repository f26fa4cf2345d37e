"""`whynot doctor`: diagnoses the configuration of a running ROS system."""

from typing import Annotated

from typer import Argument, Exit, Option

from whynot.errors import MissingDependencyError
from whynot.terminal import print_text


def doctor(
    launch_arguments: Annotated[
        list[str] | None,
        Argument(metavar="NAME:=VALUE", help="The arguments of robot.launch.py, such as namespace:=robot1."),
    ] = None,
    duration_s: Annotated[
        float, Option("--seconds", min=1, max=60, help="Time to collect messages for. Increase it if nodes are slow.")
    ] = 5,
) -> None:
    """Check a running robot's topics, transforms and Nav2 parameters. Read-only; exits with 1 if it finds a fault."""
    try:
        from whynot.ros.doctor.checks import run_checks
        from whynot.ros.doctor.config import parse_launch_arguments
        from whynot.ros.doctor.probe import capture_snapshot
    except ImportError as error:
        raise MissingDependencyError(
            f"doctor requires ROS 2; source the workspace in which whynot_nav is built ({error})"
        ) from error

    config = parse_launch_arguments(launch_arguments or [])
    results = run_checks(capture_snapshot(duration_s, config.resolve(config.scan_topic)), config)
    for category, result in results:
        print_text(f"{result.level:<7}{category:<7}{result.text}")
    fault_count = sum(result.level == "FAULT" for _, result in results)
    print_text(f"Faults: {fault_count}" if fault_count else "No fault found")
    raise Exit(1 if fault_count else 0)

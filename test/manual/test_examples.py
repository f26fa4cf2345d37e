"""Runs each page's examples from top to bottom. test/system/test_manual.py runs those that call ROS nodes."""

import io
import re
import shutil
import subprocess
import sys

import pytest
from support.manual_pages import (
    NODE_COMMAND_PREFIXES,
    PAGES,
    ROOT,
    find_code_blocks,
    find_commands,
    get_page_name,
    split_commands,
    split_shell_words,
)
from support.onnx_export import skip_onnx_export
from typer.main import get_command

from whynot.cli import app
from whynot.data import collection
from whynot.ros.bringup import arguments as launch_arguments
from whynot.training import question_policy, trainer

# Each of these options that a command accepts is appended, for a small job in this process.
SMALL_JOB_OPTIONS = {"--count": "2", "--trips": "2", "--mazes": "1", "--pixels": "64", "--leaves": "2", "--jobs": "1"}
# The only other change to a command: on these pages, which quote nothing of its trip, `whynot demo` drives a small map.
SMALL_DEMO_OPTIONS = {"docs/recordings.md": ["--map", "office.yaml"]}
# These install software, or belong to other packages. CI and test/system/test_demo.py run `make`.
SETUP_PREFIXES = (
    "make ",
    "pip install ",
    "rosdep ",
    "python3 -m ",
    ". ",
    "export ",
    "ros2 run tf2_ros",
    "ros2 launch slam",
)
LAUNCH_PREFIX = "ros2 launch whynot_nav "
BENCHMARK_PREFIX = "python benchmarks/"
EXPECTED_PYTHON_OUTPUT = {
    "docs/python.md": "I would have preferred",
    "docs/explanations.md": "I would have preferred",
    "docs/inspecting.md": "Subgoal",
    "docs/asking.md": "You told me",
}


def is_runnable(command_line):
    return command_line.startswith(("whynot ", "torchrun ")) and not command_line.startswith(NODE_COMMAND_PREFIXES)


def has_runnable_examples(page):
    has_python = any(language == "python" for language, _ in find_code_blocks(page))
    return has_python or any(map(is_runnable, find_commands(page)))


def find_all_commands(prefix=""):
    return [command_line for page in PAGES for command_line in find_commands(page, prefix)]


def run_command(command_line, page, request):
    program, *arguments = split_shell_words(command_line)
    if arguments == ["demo"] and get_page_name(page) in SMALL_DEMO_OPTIONS:
        arguments += SMALL_DEMO_OPTIONS[get_page_name(page)]
    elif arguments == ["demo"]:
        output_directory, stdout = request.getfixturevalue("default_demo")
        shutil.copytree(output_directory, "out")
        print(stdout)
        return
    if program == "torchrun":
        subprocess.run([sys.executable, "-m", "torch.distributed.run", *arguments], check=True, timeout=600)
        return
    root_command = command = get_command(app)
    for argument in arguments:
        command = getattr(command, "commands", {}).get(argument, command)
    accepted_options = {option for parameter in command.params for option in parameter.opts}
    for option, value in SMALL_JOB_OPTIONS.items():
        if option in accepted_options:
            arguments += [option, value]
    with skip_onnx_export():
        assert not root_command.main(arguments, standalone_mode=False), command_line


def normalize_whitespace(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", list(filter(has_runnable_examples, PAGES)), ids=get_page_name)
def test_page_examples_print_quoted_output(page, working_directory, monkeypatch, capsys, request):
    monkeypatch.setattr(sys, "stdin", io.StringIO("the first\n"))
    monkeypatch.setattr(collection, "TRIPS_PER_SHARD", 2)  # Otherwise, --trips is rounded up to a whole shard.
    # The small jobs collect too little data for these minimums.
    monkeypatch.setattr(trainer, "MIN_PANORAMA_COUNT", 2)
    monkeypatch.setattr(question_policy, "MIN_ORACLE_QUESTION_COUNT", 1)
    namespace, stdout_by_language = {}, {"python": "", "sh": ""}
    for language, block in find_code_blocks(page):
        if language == "python":
            exec(block, namespace)
        else:
            for command_line in filter(is_runnable, split_commands(block)):
                run_command(command_line, page, request)
        stdout_by_language[language] += capsys.readouterr().out

    assert EXPECTED_PYTHON_OUTPUT.get(get_page_name(page), "") in stdout_by_language["python"]
    stdout = normalize_whitespace(" ".join(stdout_by_language.values()))
    for block_quote in re.findall(r"(?:^> .*\n)+", page.read_text(), re.MULTILINE):
        assert normalize_whitespace(re.sub(r"> |\*\*", "", block_quote)) in stdout


@pytest.mark.parametrize("command_line", find_all_commands(BENCHMARK_PREFIX))
def test_benchmark_command_uses_declared_options(command_line):
    """Benchmarks are not run: they take many minutes, and most need Gazebo, Nav2 or third-party maps."""
    _, script_path, *arguments = split_shell_words(command_line)
    source = (ROOT / script_path).read_text()
    for option in (argument for argument in arguments if argument.startswith("--")):
        parameter_name = option.removeprefix("--").replace("-", "_")
        assert f'"{option}"' in source or f"{parameter_name}:" in source, option


@pytest.mark.parametrize("command_line", find_all_commands(LAUNCH_PREFIX))
def test_launch_command_uses_declared_arguments(command_line):
    """test/system/test_launch.py starts the launch files, where ROS has `launch`."""
    file_name, *arguments = split_shell_words(command_line.removeprefix(LAUNCH_PREFIX))
    robot_arguments = launch_arguments.get_robot_arguments(ROOT)
    nav2_arguments = launch_arguments.get_nav2_arguments(ROOT)
    arguments_by_file = {
        "robot.launch.py": robot_arguments,
        "nav2.launch.py": nav2_arguments,
        "sim.launch.py": robot_arguments | launch_arguments.get_sim_arguments(),
        "gazebo.launch.py": robot_arguments | nav2_arguments | launch_arguments.get_gazebo_arguments(),
    }
    assert {argument.split(":=")[0] for argument in arguments} <= arguments_by_file[file_name].keys()


def test_every_manual_command_has_a_known_prefix():
    known_prefixes = (*SETUP_PREFIXES, *NODE_COMMAND_PREFIXES, LAUNCH_PREFIX, BENCHMARK_PREFIX)
    assert [line for line in find_all_commands() if not (is_runnable(line) or line.startswith(known_prefixes))] == []

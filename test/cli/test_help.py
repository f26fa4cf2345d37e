import pytest
from support.cli_runner import run_cli
from typer.main import get_command

from whynot import __version__
from whynot.cli import app
from whynot.sensors.point_clouds import HeightBand


def walk_commands(command, names=()):
    yield names, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from walk_commands(subcommand, (*names, name))


@pytest.fixture(scope="module")
def help_texts():
    """(command, its --help) for every command and group."""
    return [(command, run_cli(*names, "--help")) for names, command in walk_commands(get_command(app))]


def test_help_flags_show_no_value(help_texts):
    assert [command.name for command, text in help_texts if "<bool>" in text] == []


def test_help_markup_drops_no_word(help_texts):
    for command, text in help_texts:
        for parameter in command.params:
            assert [word for word in parameter.help.split() if word not in text] == [], (command.name, parameter.name)


def test_help_default_factory_shows_its_value():
    assert f"{HeightBand().max_obstacle_height}]" in run_cli("replay", "--help")


def test_app_has_released_command_names():
    """Typer derives these from function names, so renaming a function would rename its command."""
    released_names = (
        "collect combine compare demo doctor episodes evaluate inspect intervene label replay report summarise train"
        " train-asking warm-up why-not"
    )
    assert set(released_names.split()) <= get_command(app).commands.keys()


def test_version_option_prints_package_version():
    assert run_cli("--version") == f"whynot {__version__}\n"

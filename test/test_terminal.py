import ast
import json
import logging
import shutil
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cli_runner import run_cli
from support.stored_files import STORED_DIRECTORY

from whynot import Decision, cli, load_map, why_not
from whynot.errors import FileError
from whynot.terminal import escape_controls

CLEAR_SCREEN = "\x1b[2J"
ESCAPED_CLEAR_SCREEN = r"\x1b[2J"


@given(st.text(st.characters() | st.characters(categories=["Cc", "Cs"])))
def test_escape_controls_leaves_no_control_character(text):
    escaped = escape_controls(text)
    assert not [c for c in escaped if unicodedata.category(c) in ("Cc", "Cs") and c not in "\t\n"]
    assert escape_controls(escaped) == escaped


def test_escape_controls_preserves_ordinary_text():
    text = "C:\\plans\tétage 2\n北 [red]"
    assert escape_controls(text) == text


def test_why_not_escapes_advice_from_decision_file(tmp_path):
    data = json.loads((STORED_DIRECTORY / "asking/decision.json").read_text())
    data["advice"][0]["words"] = CLEAR_SCREEN
    (tmp_path / "decision.json").write_text(json.dumps(data))
    subgoal = data["subgoals"][0]["id"]

    for text in (
        run_cli("why-not", tmp_path / "decision.json", subgoal),
        why_not(Decision.from_dict(data), subgoal).text,
    ):
        assert ESCAPED_CLEAR_SCREEN in text and "\x1b" not in text


def test_summarise_shows_markup_in_file_name_literally(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED_DIRECTORY / "runs.jsonl", f"[red]{CLEAR_SCREEN}.jsonl")
    assert f"[red]{ESCAPED_CLEAR_SCREEN}" in run_cli("summarise", f"[red]{CLEAR_SCREEN}.jsonl")


def test_inspect_fidelity_shows_markup_in_file_name_literally(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED_DIRECTORY / "tree.json", "[red].json")
    recording = shutil.copy(STORED_DIRECTORY / "recording.trip", tmp_path)
    assert "[red].json" in run_cli("inspect", "fidelity", "[red].json", "--on", recording, "--estimator", "geometric")


def test_load_map_error_escapes_file_content(tmp_path):
    (tmp_path / "map.yaml").write_text((STORED_DIRECTORY / "map.yaml").read_text().replace("map.png", '"\\e[2J"'))
    with pytest.raises(FileError) as error:
        load_map(tmp_path / "map.yaml")
    assert ESCAPED_CLEAR_SCREEN in str(error.value)


def test_main_escapes_error_message(monkeypatch):
    monkeypatch.setattr("sys.argv", ["whynot", "label", "data", CLEAR_SCREEN])
    with pytest.raises(SystemExit) as error:
        cli.main()
    assert ESCAPED_CLEAR_SCREEN in error.value.code and "\x1b" not in error.value.code


def test_logger_escapes_arguments(caplog):
    logging.getLogger("whynot").warning("100%% of %s", CLEAR_SCREEN)
    assert caplog.messages == [f"100% of {ESCAPED_CLEAR_SCREEN}"]


def test_commands_do_not_bypass_print_text():
    for path in Path(cli.__file__).parent.rglob("*.py"):
        names = {node.id for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Name)}
        assert "print" not in names, f"{path} should use whynot.terminal.print_text"

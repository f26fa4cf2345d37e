"""Everything that a robot does runs without torch, and does not import it where it is installed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.cli_runner import run_main
from support.stored_files import STORED_DIRECTORY

BLOCK_TORCH = "import sys; sys.modules.update(dict.fromkeys(['torch', 'captum', 'onnxscript']))"
SCENARIO = """
import copy
import sys

sys.path.insert(0, sys.argv[1])
from support.cli_runner import run_cli
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator, Recorder, inspection, why_not


def decide(navigator):
    return navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (15, 6))


navigator = Navigator(recorder=Recorder("a.trip"), interventions="interventions")
decision = decide(navigator)
explanation = why_not(decision, alternative_id := decision.order[1])
assert inspection.evidence(inspection.Scene.of(navigator, decision), explanation, use_gradients=False).scores.any()
if "torch" in sys.modules:  # It is blocked. Where it is installed, these commands use gradients.
    run_cli("why-not", "a.trip", alternative_id, "--evidence", "evidence.png")
    run_cli("report", "a.trip", "--evidence")
run_cli("report", "a.trip", "--out", "plain.html")

navigator.accept(explanation, keep=True)
navigator.interventions.save_model("corrected.safetensors")
assert decide(copy.deepcopy(Navigator(estimator="corrected.safetensors"))).order[0] == alternative_id

run_cli("evaluate", "stored/episodes.jsonl", "--budget", 1, "--jobs", 1, "--out", "runs.jsonl")
assert sys.modules.get("torch") is None
"""


@pytest.mark.parametrize("preamble", [BLOCK_TORCH, ""], ids=["blocked", "installed"])
def test_drive_explain_accept_record_report_and_evaluate_do_not_import_torch(tmp_path, preamble):
    shutil.copytree(STORED_DIRECTORY, tmp_path / "stored")
    command = sys.executable, "-c", preamble + SCENARIO, Path(__file__).parent

    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    assert result.returncode == 0, result.stderr
    expected_names = {"plain.html", "runs.jsonl", *(["a.html", "evidence.png"] if preamble else [])}
    assert expected_names <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("command_line", ["train . --out model", "combine default maze --out model", "export default"])
def test_command_without_torch_names_learn_extra(monkeypatch, command_line):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "[learn]" in run_main(command_line)


def test_inspect_command_without_matplotlib_names_inspect_extra(tmp_path):
    script = "import sys, whynot.cli; sys.modules['matplotlib'] = None; whynot.cli.main()"
    command = [sys.executable, "-c", script, "inspect", "saliency", STORED_DIRECTORY / "recording.trip"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "[inspect]" in result.stderr.splitlines()[-1]

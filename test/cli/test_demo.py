import os
import re
import signal
import subprocess
import sys
from functools import partial

import pytest
from support.live_api import LiveClient

from whynot import Recording

ADVICE_OPTIONS = ["--map", "maze:0", "--estimator", "geometric", "--ask", "first"]


def start_advice_demo(directory, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "whynot.cli", "demo", *ADVICE_OPTIONS, *arguments],
        cwd=directory,
        env=os.environ | environment,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )


@pytest.fixture(scope="module")
def advice_demo(tmp_path_factory):
    """The output directory and the stdout of a demo in an ASCII terminal: an invalid answer, a valid one, then EOF."""
    directory = tmp_path_factory.mktemp("advice")
    process = start_advice_demo(directory, "--questions", "3", PYTHONIOENCODING="ascii")
    stdout, stderr = process.communicate(b"[/b] \xff\nThe second, please\n", timeout=600)
    assert (process.returncode, stderr) == (0, b"")
    return directory / "out", " ".join(stdout.decode("ascii").split())


def test_demo_default_explains_and_arrives(default_demo):
    _, stdout = default_demo
    assert "\nI would have preferred Subgoal" in stdout
    _, summary, text = stdout.split("\n\n")[1:4]
    assert len(summary.split()) <= 35 < len(text.split())
    assert "Reached the goal" in stdout
    assert stdout.endswith(" out/demo-1.html\n")


def test_demo_default_report_has_baseline_and_one_saliency_map(default_demo):
    output_directory, _ = default_demo
    html = (output_directory / "demo-1.html").read_text()
    assert "Optimistic planner" in html
    assert html.count('"saliency":[{') == 1


def test_demo_invalid_answer_prompts_again(advice_demo):
    _, stdout = advice_demo
    assert stdout.count("I could take that in two ways") == 1


def test_demo_end_of_input_stops_prompting(advice_demo):
    _, stdout = advice_demo
    assert re.findall(r"Question (\d) of", stdout) == ["1", "2"]


def test_demo_valid_answer_is_recorded_and_acknowledged(advice_demo):
    directory, stdout = advice_demo
    decisions = Recording(directory / "demo-1.trip").decisions()
    exchanges = [decision.exchange for decision in decisions if decision.exchange]
    assert [exchange.answer for exchange in exchanges] == ["The second, please", None, None]
    assert f"Subgoal {exchanges[0].options[1]}" in exchanges[0].reply in stdout
    assert "The second, please" in (directory / "demo-1.html").read_text()


def test_demo_with_advice_compares_with_unaided_trip(advice_demo):
    _, stdout = advice_demo
    assert re.search(r"with your advice [\d.]+ m unaided [\d.]+ m with a known map", stdout)


def test_demo_sigint_at_prompt_exits_silently(tmp_path):
    process = start_advice_demo(tmp_path, "--advise")
    for line in process.stdout:
        if b"Question 1" in line:
            break
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=120)
    assert (process.returncode, stderr.strip()) == (130, b"")


def test_demo_live_prints_link_to_question_and_stops_on_sigint(tmp_path):
    process = start_advice_demo(tmp_path, "--live")
    try:
        link = process.stdout.readline().decode().split()[-1]
        assert LiveClient(link).wait_for_state(lambda state: state["question"])["state"] == "asking"
    finally:
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=120)
    assert (process.returncode, stderr.strip()) == (130, b"")

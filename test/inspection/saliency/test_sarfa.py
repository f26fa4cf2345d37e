import importlib.util
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.inspection import read_json

from whynot.errors import InvalidInputError
from whynot.inspection import sarfa

Q_VALUE_PAIRS = st.lists(st.tuples(st.floats(-900, 900), st.floats(-900, 900)), min_size=1, max_size=8)


def list_torch_imports(code):
    """Run `code` in a new interpreter, where any exception fails the test, and list which heavy packages it loaded."""
    code += "\nimport sys; print(*sorted({'torch', 'captum'} & set(sys.modules)))"
    return subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def test_sarfa_matches_reference_implementation(shared_data):
    cases = read_json(shared_data / "reference" / "sarfa_cases.json")["cases"]
    values = [sarfa(case["q_before"], case["q_after"], case["action"]) for case in cases]
    assert values == pytest.approx([case["saliency"] for case in cases], abs=1e-9)
    assert {type(value) for value in values} == {float}


@given(Q_VALUE_PAIRS)
def test_sarfa_is_between_zero_and_one(pairs):
    assert 0 <= sarfa(*np.transpose(pairs), 0) <= 1


@given(Q_VALUE_PAIRS, st.floats(-1e4, 1e4))
def test_sarfa_is_invariant_to_constant_offsets(pairs, offset):
    q_before, q_after = np.transpose(pairs)
    assert sarfa(q_before + offset, q_after - offset, 0) == pytest.approx(sarfa(q_before, q_after, 0), abs=1e-8)


@pytest.mark.parametrize(
    ("arguments", "expected_pattern"),
    [
        (([1, 2], [1], 0), "2 and 1"),
        (([1, math.nan], [1, 2], 0), "^q_before"),
        (([1], "no", 0), "^q_after"),
        (([1, 2], [1, 2], -1), "^action"),
    ],
)
def test_sarfa_with_invalid_argument_raises(arguments, expected_pattern):
    with pytest.raises(InvalidInputError, match=expected_pattern):
        sarfa(*arguments)


def test_sarfa_and_report_do_not_import_torch():
    code = "import whynot, whynot.visualization.report; whynot.inspection.sarfa([1, 0], [0, 0], 0)"
    assert list_torch_imports(code) == []


@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("rclpy", "whynot_nav"))), reason="needs rclpy and the built interfaces"
)
def test_explainer_mapper_and_planner_nodes_do_not_import_torch():
    assert list_torch_imports("import whynot.ros.explainer.node, whynot.ros.mapper.node, whynot.ros.planner.node") == []

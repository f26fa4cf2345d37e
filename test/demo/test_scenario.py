import pytest

from whynot import Estimate, Navigator, Recorder
from whynot.demo.scenario import DemoScenario
from whynot.errors import WhynotError
from whynot.simulation.agents import NavigatorAgent
from whynot.visualization.payload import ReportOptions


class InvalidEstimator:
    def estimate(self, observation, subgoals):
        return [Estimate(2, 0, 0)] * len(subgoals)


@pytest.fixture(scope="module")
def scenario():
    return DemoScenario("maze:0")


@pytest.fixture
def recording_path(scenario, tmp_path):
    navigator = Navigator(estimator="geometric", recorder=Recorder(tmp_path / "a.trip"))
    NavigatorAgent(navigator)(scenario.make_robot(has_camera=False))
    return tmp_path / "a.trip"


def test_report_results_saliency_failure_saves_report_without_it(scenario, recording_path, capsys):
    options = ReportOptions(path=[scenario.episode.start], evidence=InvalidEstimator())
    scenario.report_results("whynot", recording_path, options)
    assert "InvalidEstimator" in capsys.readouterr().out.partition("The report has no evidence: ")[2]
    assert recording_path.with_suffix(".html").exists()


def test_report_results_unknown_estimator_raises(scenario, recording_path):
    options = ReportOptions(path=[scenario.episode.start], evidence="misspelled")
    with pytest.raises(WhynotError, match="misspelled"):
        scenario.report_results("whynot", recording_path, options)

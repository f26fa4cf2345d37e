import pytest
from support.live_api import serve_demo_robot

from whynot.demo.scenario import DemoScenario


@pytest.fixture(scope="session")
def scenario():
    return DemoScenario()


@pytest.fixture
def client(scenario, tmp_path):
    """The client of a paused robot that has made its first decision."""
    with serve_demo_robot(scenario, tmp_path) as (client, _):
        yield client

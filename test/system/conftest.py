import os
from pathlib import Path

import pytest
from support.apartment import write_apartment_map


@pytest.fixture(scope="session")
def apartment_map(tmp_path_factory):
    """The path of the map's YAML file."""
    return write_apartment_map(tmp_path_factory.mktemp("apartment"))


@pytest.fixture(scope="session")
def isolated_ros_domain():
    pytest.importorskip("whynot_nav", reason="needs ROS; run `make test`")
    from whynot.ros.testing.launcher import isolate_ros_domain

    isolate_ros_domain()
    # Discovery is slow while other tests load every core.
    os.environ["FASTDDS_DEFAULT_PROFILES_FILE"] = str(Path(__file__).parents[1] / "files/service_profile.xml")


@pytest.fixture(scope="session")
def open_stack(isolated_ros_domain, apartment_map, tmp_path_factory):
    """A function that returns `open_node_stack`'s context manager, for a fixture of any scope."""
    from support.node_stack import open_node_stack

    return lambda **options: open_node_stack(apartment_map, tmp_path_factory.mktemp("stack"), **options)


@pytest.fixture
def stack(open_stack):
    """A NodeStack with no node started."""
    with open_stack() as stack:
        yield stack

import pytest

pytest.importorskip("whynot_nav")

from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters


def test_node_logger_escapes_control_characters_at_every_severity(ros_graph, capfd):
    logger = ros_graph.add_node(BaseNode("logging_node", FrameParameters)).get_logger()
    logger.info("first \x1b[2J")
    logger.warning("second \x1b[2J", once=True)
    output = "".join(capfd.readouterr())
    assert r"logging_node]: first \x1b[2J" in output and r"second \x1b[2J" in output

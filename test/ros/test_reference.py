import re
import runpy
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest

pytest.importorskip("whynot_nav")

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.node_models import NODE_MODULES
from whynot.ros.common.parameters import FrameParameters

ROOT = Path(__file__).parents[2]


def test_reference_page_is_up_to_date():
    render_reference = runpy.run_path(ROOT / "tools" / "generate_reference.py")["render_reference"]
    assert (ROOT / "docs" / "reference.md").read_text() == render_reference(), "run `make reference`"


BUILT_IN_NAME = re.compile(r"/_action/|/whynot_\w+/|^/parameter_events$")
PARAMETERS = ("use_sim_time:=true", "pictures:=true", "slam_period:=1.0", "camera:=false", "estimator:=geometric")
PARAMETERS += ("web_port:=0", "web_directory:=links")


@pytest.mark.parametrize("ros_graph", [[token for value in PARAMETERS for token in ("-p", value)]], indirect=True)
def test_node_endpoints_match_topic_specs(ros_graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = {name: getattr(import_module(NODE_MODULES[name]), f"{name.title()}Node")() for name in NODE_MODULES}
    mapper, actual = ros_graph.add_node(nodes["mapper"]), set()

    def collect_endpoints():
        for name, node in nodes.items():
            actual.update((name, "publishers", item.topic_name, item.msg_type) for item in node.publishers)
            actual.update((name, "subscribers", item.topic_name, item.msg_type) for item in node.subscriptions)
            actual.update((name, "server", item.service_name, item.srv_type) for item in node.services)
        return actual >= expected

    expected = {
        (name, role, mapper.resolve_topic_name(item.name), item.type)
        for spec_type, role in (
            (topics.TopicSpec, "publishers"),
            (topics.TopicSpec, "subscribers"),
            (topics.ServiceSpec, "server"),
        )
        for item in topics.list_specs(spec_type)
        for name in nodes
        if {name, "every node"} & set(getattr(item, role).split(", "))
    }
    # The mapper creates two publishers lazily: `map` if there is no SLAM, and `whynot/map` once Nav2 subscribes.
    mapper._map_source.publish_map(mapper.make_header())
    nodes["planner"]._keepouts._idle_map.set_enabled(True)  # As while a keepout is not yet bound to a map.
    nodes["web"]._monitor.get_snapshot()  # As while a browser is connected.
    nodes["web"]._monitor.refresh_inputs()
    ros_graph.add_node(BaseNode("global_costmap", FrameParameters)).subscribe(topics.WHYNOT_MAP, lambda _: None)
    with suppress(TimeoutError):
        ros_graph.wait_until("every documented endpoint", collect_endpoints, timeout_s=60)
    for node in nodes.values():
        ros_graph.add_node(node)  # So that the fixture destroys it.
    assert {item for item in actual if not BUILT_IN_NAME.search(item[2])} == expected

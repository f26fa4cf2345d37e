"""The Foxglove layout names real topics and services, and shows what the RViz one does."""

import json
import re
from pathlib import Path

import pytest
import yaml

pytest.importorskip("whynot_nav")

from whynot.ros import topics

CONFIG_DIRECTORY = Path(__file__).parents[2] / "config"
FOXGLOVE_TEXT = (CONFIG_DIRECTORY / "whynot.foxglove.json").read_text()
FOXGLOVE_NAMES = set(re.findall(r'"/([\w/]+)"', FOXGLOVE_TEXT))


def list_panel_ids(tile):
    return [tile] if isinstance(tile, str) else list_panel_ids(tile["first"]) + list_panel_ids(tile["second"])


def test_foxglove_layout_tiles_are_exactly_its_configured_panels():
    layout = json.loads(FOXGLOVE_TEXT)
    assert sorted(list_panel_ids(layout["layout"])) == sorted(layout["configById"])


def test_foxglove_layout_names_only_declared_topics_and_services():
    specs = topics.list_specs(topics.TopicSpec) + topics.list_specs(topics.ServiceSpec)
    assert {spec.name for spec in specs} >= FOXGLOVE_NAMES


def test_foxglove_layout_has_every_topic_that_rviz_enables():
    manager = yaml.safe_load((CONFIG_DIRECTORY / "whynot.rviz").read_text())["Visualization Manager"]
    items = [item for item in manager["Displays"] + manager["Tools"] if item.get("Enabled", True) and "Topic" in item]
    assert {item["Topic"]["Value"] for item in items} <= FOXGLOVE_NAMES

import pytest

pytest.importorskip("whynot_nav")

from support.apartment import GOAL

import whynot
from whynot.ros import conversions, topics
from whynot.ros.testing.launcher import NODES


def test_estimator_node_with_prior_map_publishes_it_and_changes_estimates(stack, apartment_map):
    stack.start_nodes(*NODES, estimator={"prior_map": str(apartment_map)})
    prior_messages = stack.client.subscribe(topics.PRIOR_MAP)

    stack.start_trip(GOAL)
    stack.client.wait_until("the prior map and a decision", lambda: prior_messages and stack.decisions)

    chosen = conversions.decision_from_ros(stack.decisions[0]).chosen
    assert chosen.p_success > chosen.without_prior_map[0]
    assert (conversions.grid_from_ros(prior_messages[0]).cells == whynot.load_map(apartment_map).cells).all()

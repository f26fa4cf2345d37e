"""Collects the latest trip's decisions in a node other than the planner."""

import time
from collections.abc import Callable
from typing import NamedTuple

from rclpy.task import Future
from whynot_nav import msg

from whynot.explaining.history import DecisionHistory
from whynot.planning.decision import Decision
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode

MAX_DECISION_WAIT_S = 5.0  # In real time.
_POLL_PERIOD_S = 0.5
_MAX_WAITER_COUNT = 20


class _Waiter(NamedTuple):
    decision_id: int
    deadline_s: float
    future: Future


class DecisionSubscriber:
    """Keeps the last `history_length` decisions of the trip `trip_id` in `history`."""

    def __init__(
        self,
        node: BaseNode,
        history_length: int,
        on_decision: Callable[[Decision, msg.Decision], None] = lambda *_: None,
    ) -> None:
        self.history = DecisionHistory()
        self.trip_id = 0
        self._node = node
        self._history_length = history_length
        self._on_decision = on_decision
        self._active_trip_id = 0  # Differs from `trip_id` until a new trip's first decision, and after a trip ends.
        self._latest_decision_id = -1
        self._waiters: list[_Waiter] = []
        node.subscribe(topics.DECISION, self._handle_decision)
        node.subscribe(topics.TRIP, self._handle_trip)
        self._poll_timer = node.create_wall_timer(_POLL_PERIOD_S, self._release_waiters)  # Canceled if there are none.

    async def wait_for_decision(self, decision_id: int) -> None:
        """Wait up to MAX_DECISION_WAIT_S for a decision that may be in transit, without blocking the node.

        A service request can arrive before the decision that it refers to.
        """
        if self._may_be_in_transit(decision_id) and len(self._waiters) < _MAX_WAITER_COUNT:
            future = Future(executor=self._node.executor)
            self._waiters.append(_Waiter(decision_id, time.monotonic() + MAX_DECISION_WAIT_S, future))
            if self._poll_timer.is_canceled():
                self._poll_timer.reset()
            await future

    def _may_be_in_transit(self, decision_id: int) -> bool:
        latest_id = self._latest_decision_id if self.trip_id == self._active_trip_id else -1
        return bool(self._active_trip_id) and latest_id < decision_id <= latest_id + topics.DECISION.depth

    def _handle_trip(self, message: msg.Trip) -> None:
        self._active_trip_id = message.id

    def _handle_decision(self, message: msg.Decision) -> None:
        decision = conversions.decision_from_ros(message)
        if message.trip != self.trip_id:
            self.history, self.trip_id = DecisionHistory(max_length=self._history_length), message.trip
        self.history.add(decision)
        self._latest_decision_id = decision.id
        self._on_decision(decision, message)
        self._release_waiters()

    def _release_waiters(self) -> None:
        for waiter in list(self._waiters):
            if time.monotonic() > waiter.deadline_s or not self._may_be_in_transit(waiter.decision_id):
                self._waiters.remove(waiter)
                waiter.future.set_result(None)
        if not self._waiters:
            self._poll_timer.cancel()

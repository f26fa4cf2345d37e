"""A single-threaded executor that keeps its wait set between messages.

rclpy's SingleThreadedExecutor builds a new wait set twice for each message, which is most of the CPU time of an idle
node. Its EventsExecutor is experimental: released versions crash if a task raises, and some cannot await in a service.
"""

import time
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple

from rclpy.context import Context
from rclpy.event_handler import EventHandler
from rclpy.executors import Executor, await_or_execute
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.task import Future
from rclpy.timer import Timer
from rclpy.utilities import timeout_sec_to_nsec
from rclpy.waitable import NumberOfEntities

# rclpy gives every publisher and subscription handlers that log incompatible peers. They would be most of the wait set,
# so they join only one wait in each period. DDS holds their events until then.
_QOS_EVENT_PERIOD_S = 1.0

type _TakeFunction = Callable[[Any], Callable[[], Coroutine] | None]  # Takes an entity's data and returns its handler.


class _EntityList(NamedTuple):
    """The entities of one kind, such as all timers."""

    kind: str  # As the wait set names it.
    entities: list[Any]
    add_to_wait_set: Callable[[Any], object]
    take: _TakeFunction


class _SuspendedTask(NamedTuple):
    coroutine: Coroutine
    awaited_future: Future | None  # Older rclpy releases yield None, and expect the coroutine to be polled.

    @property
    def can_resume(self) -> bool:
        return self.awaited_future is None or self.awaited_future.done() or self.awaited_future.cancelled()


class NodeExecutor(Executor):
    """Runs callbacks in the same order as SingleThreadedExecutor. Use it and its nodes from one thread only."""

    def __init__(self, *, context: Context | None = None) -> None:
        super().__init__(context=context)
        self._wait_set: Any = None  # None if an entity was created or destroyed since the last wait.
        self._entity_lists: list[_EntityList] = []
        self._waitables: list[Any] = []
        self._qos_event_handlers: list[Any] = []
        self._next_qos_event_time_s = 0.0
        self._ready_entities: deque[tuple[Any, _TakeFunction]] = deque()
        self._new_tasks: deque[Callable[[], Coroutine]] = deque()
        self._suspended_tasks: list[_SuspendedTask] = []

    def add_node(self, node: Node) -> bool:
        self.wake()
        return super().add_node(node)

    def remove_node(self, node: Node) -> None:
        self.wake()
        super().remove_node(node)

    def wake(self) -> None:
        """Discard the wait set. A node calls this whenever it creates or destroys an entity."""
        self._wait_set = None

    def create_task(self, callback: Callable[..., Any], *args: Any, **kwargs: Any) -> Future:
        """Schedule a function or a coroutine function. rclpy calls this for done callbacks and accepted goals."""
        future = Future(executor=self)

        async def run_task() -> None:
            future.set_result(await await_or_execute(partial(callback, *args, **kwargs)))

        self._new_tasks.append(run_task)
        return future

    def shutdown(self, timeout_sec: float | None = None) -> bool:
        self._wait_set, self._entity_lists = None, []
        return super().shutdown(timeout_sec)

    def spin_once(self, timeout_sec: float | None = None) -> None:
        """Run one callback or task, waiting up to `timeout_sec` if none is ready. Its exception propagates."""
        if self._wait_set is None:
            self._create_wait_set()
        if not self._ready_entities:
            if self._run_next_task():
                return
            self._wait_for_entities(timeout_sec)
        if self._ready_entities:
            self._resume_coroutine(self._execute_entity(*self._ready_entities.popleft()))

    def _run_next_task(self) -> bool:
        """Return True after a task has started or finished, or False if all tasks are waiting."""
        for task in [task for task in self._suspended_tasks if task.can_resume]:
            self._suspended_tasks.remove(task)
            if self._resume_coroutine(task.coroutine):
                return True
        if not self._new_tasks:
            return False
        self._resume_coroutine(self._new_tasks.popleft()())
        return True

    def _resume_coroutine(self, coroutine: Coroutine) -> bool:
        """Run `coroutine` until it awaits a pending future, and return True if it finished instead."""
        try:
            self._suspended_tasks.append(_SuspendedTask(coroutine, coroutine.send(None)))
        except StopIteration:
            return True
        return False

    async def _execute_entity(self, entity: Any, take: _TakeFunction) -> None:
        group = entity.callback_group
        if group.beginning_execution(entity):
            try:
                if handler := take(entity):
                    await handler()
            finally:
                group.ending_execution(entity)

    def _take_timer(self, timer: Timer) -> Any:
        """Take a tick without inspecting the callback's signature, as the base method does for every tick."""
        if not timer.is_ready():  # An earlier callback may have canceled or reset it.
            return None
        timer.handle.call_timer()
        return partial(await_or_execute, timer.callback)

    def _wait_for_entities(self, timeout_s: float | None) -> None:
        wait_set, waitables = self._wait_set, self._waitables
        if (now_s := time.monotonic()) >= self._next_qos_event_time_s:
            self._next_qos_event_time_s = now_s + _QOS_EVENT_PERIOD_S
            waitables = waitables + self._qos_event_handlers

        wait_set.clear_entities()
        waitables = [waitable for waitable in waitables if waitable.callback_group.can_execute(waitable)]
        for _, entities, add_to_wait_set, _ in self._entity_lists:
            for entity in entities:
                if entity.callback_group.can_execute(entity):
                    add_to_wait_set(entity.handle)
        for waitable in waitables:
            waitable.add_to_wait_set(wait_set)
        wait_set.wait(timeout_sec_to_nsec(timeout_s))

        self._ready_entities += [(entity, self._take_waitable) for entity in waitables if entity.is_ready(wait_set)]
        for kind, entities, _, take in self._entity_lists:
            if pointers := wait_set.get_ready_entities(kind):
                self._ready_entities += [(entity, take) for entity in entities if entity.handle.pointer in pointers]

    def _create_wait_set(self) -> None:
        subscriptions, guards, timers, clients, services, waitables = (
            [entity for node in self.get_nodes() for entity in getattr(node, name)]
            for name in ("subscriptions", "guards", "timers", "clients", "services", "waitables")
        )
        counts = NumberOfEntities(len(subscriptions), len(guards), len(timers), len(clients), len(services))
        for waitable in waitables:
            counts += waitable.get_num_entities()
        self._wait_set = wait_set = rclpy_implementation.WaitSet(
            counts.num_subscriptions,
            counts.num_guard_conditions,
            counts.num_timers,
            counts.num_clients,
            counts.num_services,
            counts.num_events,
            self.context.handle,
        )
        self._entity_lists = [
            _EntityList("timer", timers, wait_set.add_timer, self._take_timer),
            _EntityList("subscription", subscriptions, wait_set.add_subscription, self._take_subscription),
            _EntityList("guard_condition", guards, wait_set.add_guard_condition, self._take_guard_condition),
            _EntityList("client", clients, wait_set.add_client, self._take_client),
            _EntityList("service", services, wait_set.add_service, self._take_service),
        ]
        self._waitables = [waitable for waitable in waitables if not isinstance(waitable, EventHandler)]
        self._qos_event_handlers = [waitable for waitable in waitables if isinstance(waitable, EventHandler)]
        live_entities = {*subscriptions, *guards, *timers, *clients, *services, *waitables}
        self._ready_entities = deque(entry for entry in self._ready_entities if entry[0] in live_entities)

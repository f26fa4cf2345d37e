"""Encodes a robot's snapshot as JSON. A large section is encoded once for all browsers, and sent if it changes."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from whynot.errors import WhynotError
from whynot.estimation.protocol import View
from whynot.keepout.regions import KeepoutZone
from whynot.live.robot import Fault, RobotSnapshot
from whynot.visualization.images import encode_keepout_layer, encode_map_layer, encode_panorama
from whynot.visualization.serialization import Json, serialize_decision, simplify_path

_MAX_DUTY_CYCLE = 0.004  # Fraction of a core for each section. One that costs more is updated less often.


@dataclass
class _Section:
    """A cache of `encode(source)`, which is at most `max_period_s` out of date."""

    encode: Callable[[Any], Any]
    max_period_s: float = 0.0
    source: Any = None
    value: Any = None
    error_message: str | None = None
    change_time_s: float = math.inf
    next_encode_time_s: float = 0.0

    def update(self, source: Any, now_s: float) -> None:
        is_first = math.isinf(self.change_time_s)
        if not is_first and (source == self.source or now_s < self.next_encode_time_s):
            return
        start_cpu_time_s = time.thread_time()
        try:
            value, self.error_message = self.encode(source), None
        except WhynotError as error:
            value, self.error_message = self.encode(None), str(error)
        if is_first or value != self.value:
            self.value, self.change_time_s = value, now_s
        self.source = source
        period_s = (time.thread_time() - start_cpu_time_s) / _MAX_DUTY_CYCLE
        self.next_encode_time_s = now_s + min(period_s, self.max_period_s)


class StateEncoder:
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._status: tuple = ()
        self._sections = {
            "decision": _Section(lambda load: load and serialize_decision(load()), max_period_s=2.0),
            "planned_path": _Section(lambda load: simplify_path(load() if load else ()), max_period_s=1.0),
            "traveled_path": _Section(simplify_path),
            "zones": _Section(lambda zones: [_serialize_zone(zone) for zone in zones]),
            "keepout_mask": _Section(lambda load: load and encode_keepout_layer(load())),
            "map": _Section(lambda load: load and encode_map_layer(load()), max_period_s=5.0),
            "panorama": _Section(lambda load: load and _serialize_view(load()), max_period_s=1.0),
        }

    def encode_state(self, snapshot: RobotSnapshot, since_s: float) -> Json:
        """Return the state, without the sections that are unchanged since the state whose `time_s` was `since_s`."""
        sources = {
            "decision": snapshot.load_decision,
            "planned_path": snapshot.load_planned_path,
            "traveled_path": snapshot.traveled_path,
            "zones": snapshot.zones,
            "keepout_mask": snapshot.load_keepout_mask,
            "map": snapshot.load_map,
            "panorama": snapshot.load_view,
        }
        with self._lock:
            now_s, sections = time.monotonic(), self._sections.items()
            previous_status, self._status = self._status, (snapshot.trip_id, snapshot.state, snapshot.reason)
            if self._status != previous_status:  # The plan must not contradict the status, as after a new choice.
                self._sections["decision"].next_encode_time_s = self._sections["planned_path"].next_encode_time_s = 0.0
            for name, section in sections:
                section.update(sources[name], now_s)
            changed_values = {name: section.value for name, section in sections if section.change_time_s > since_s}
            faults = [
                Fault(f"live page: {name}", section.error_message)
                for name, section in sections
                if section.error_message
            ]
        return changed_values | {
            "time_s": now_s,
            "trip": snapshot.trip_id,
            "state": snapshot.state,
            "reason": snapshot.reason,
            "pose": snapshot.pose,
            "goal": snapshot.goal,
            "question": snapshot.question and snapshot.question._asdict(),
            "interventions": [intervention.model_dump() for intervention in snapshot.interventions],
            "diagnostics": [fault._asdict() for fault in (*snapshot.faults, *faults)],
        }


def _serialize_view(view: View) -> Json:
    return {"image": encode_panorama(view.panorama, "jpeg"), "pose": view.pose}


def _serialize_zone(zone: KeepoutZone) -> Json:
    """Return a zone's name and polygon. A zone of discs has one point, since the keepout mask shows its area."""
    return {"name": zone.name, "outline": zone.polygon or zone.places[:1]}

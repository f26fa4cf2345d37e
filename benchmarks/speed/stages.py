"""CPU time of each planning stage, through the Python interface."""

from collections.abc import Iterator
from statistics import median

import numpy as np

import whynot
from benchmarks.speed.scenarios import Scenario, load_half_explored_scenarios, make_navigator, make_warehouse_scenario
from benchmarks.speed.timing import Measurement, measure_cpu_time
from whynot.explaining.explanation import runner_up
from whynot.mapping.grid import Pose
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.camera.rendering import PanoramaRenderer
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

_P_SUCCESS_RANGES = (0.005, 0.05), (0.05, 0.4), (0.3, 0.7), (0.0, 1.0)


def measure_stages() -> Iterator[Measurement]:
    make_navigator()  # Compiles the numba kernels.
    yield from _measure_ordering()
    yield from _measure_decisions()
    yield from _measure_explanations()
    yield from _measure_questions()
    yield from _measure_scans()
    yield from _measure_panoramas()
    yield from _measure_saliency()


def _measure_ordering() -> Iterator[Measurement]:
    rng = np.random.default_rng(0)
    for count, target, original_result in (12, 0.005, "3.8 Y in buildings"), (16, 0.05, "75 Y for 14"):
        groups = [[_sample_decision_dict(count, p_range, rng) for _ in range(9)] for p_range in _P_SUCCESS_RANGES]
        slowest_s = max(median(measure_cpu_time(_solve_ordering, data) for data in group) for group in groups)
        label = f"Order {count} subgoals, with the cost of every first choice"
        yield Measurement(label, slowest_s, target, original_result)


def _measure_decisions() -> Iterator[Measurement]:
    for size, target, original_result in (
        (500, 0.08, "0.26 to 1.8 Y without the network"),
        (1000, 0.25, "1.1 to 1.4 Y without the network"),
    ):
        slowest_s = max(scenario.measure_decision_time() for scenario in load_half_explored_scenarios(size))
        label = f"A first decision, on the slowest of five maps {size:,} cells wide"
        yield Measurement(label, slowest_s, target, original_result)


def _measure_explanations() -> Iterator[Measurement]:
    rng = np.random.default_rng(1)
    map_decisions = [scenario.decide() for scenario in _load_all_scenarios()]
    random_decisions = [
        whynot.Decision.from_dict(_sample_decision_dict(16, p_range, rng)) for p_range in _P_SUCCESS_RANGES * 2
    ]
    for source, decisions, original_result in (
        ("on those maps", map_decisions, "28 Y"),
        ("of 16 random subgoals", random_decisions, ""),
    ):
        queries = [(decision, subgoal_id) for decision in decisions for subgoal_id in decision.order[1:]]
        times_s = [measure_cpu_time(whynot.why_not, *query) for query in queries]
        yield Measurement(f"One explanation {source}, median of {len(times_s)}", median(times_s), 0.25, original_result)
        yield Measurement("The same, 99th percentile", float(np.percentile(times_s, 99)), 1)


def _measure_questions() -> Iterator[Measurement]:
    options = {"advisor": lambda _: "the second one", "questions": 1, "ask": "first"}
    slowest_s = max(scenario.measure_decision_time(**options) for scenario in _load_all_scenarios())
    label = "A first decision that asks the way and decides again, on the slowest of those maps"
    yield Measurement(label, slowest_s, 0.25)


def _measure_scans() -> Iterator[Measurement]:
    world, poses = _sample_world_poses(50)
    indoor_scans = list(map(LaserSimulator(world, beam_count=1080).simulate_scan, poses))
    angles = np.linspace(-0.75, 0.75, 1080) * np.pi
    empty_scans = [whynot.Scan(pose, angles, np.full(1080, np.inf), 30.0) for pose in poses]
    for source, scans in ("in a building", indoor_scans), ("with no return, from a 30 m laser", empty_scans):
        mapper = whynot.LaserMapper()
        median_s = median(measure_cpu_time(mapper.add, scan) for scan in scans)
        yield Measurement(f"Add a scan of 1,080 beams {source}", median_s, 0.005)


def _measure_panoramas() -> Iterator[Measurement]:
    world, poses = _sample_world_poses(15)
    panoramas = list(map(PanoramaRenderer(world).render, poses))
    for count in 20, 100:
        overhead_s = median(
            _measure_panorama_overhead(make_warehouse_scenario(45, count), image) for image in panoramas
        )
        yield Measurement(f"A new panorama, with {count} subgoals", overhead_s, 0.05, "0.05 Y for each subgoal")


def _measure_saliency() -> Iterator[Measurement]:
    traversability_map, navigator, times_s = TraversabilityMap(load_world("building:1"), 0.22), make_navigator(), []

    def measure_runner_up(decision: whynot.Decision) -> None:
        if (subgoal_id := runner_up(decision)) is not None:
            scene, explanation = whynot.inspection.Scene.of(navigator, decision), whynot.why_not(decision, subgoal_id)
            if not times_s:
                whynot.inspection.evidence(scene, explanation)  # Imports torch and captum.
            times_s.append(measure_cpu_time(whynot.inspection.evidence, scene, explanation))

    robot = GridRobot(traversability_map, traversability_map.sample_episode(np.random.default_rng(0)), RobotConfig())
    run_episode(robot, NavigatorAgent(navigator, measure_runner_up), max_distance_m=20)
    yield Measurement(f"The evidence for an answer, the slowest of {len(times_s)} on a trip", max(times_s), 2, unit="s")


def _load_all_scenarios() -> list[Scenario]:
    return [*load_half_explored_scenarios(500), *load_half_explored_scenarios(1000)]


def _sample_world_poses(count: int) -> tuple[World, list[Pose]]:
    traversability_map, rng = TraversabilityMap(load_world("building:0"), 0.22), np.random.default_rng(0)
    return traversability_map.world, [(*traversability_map.sample_episode(rng).start, 0.0) for _ in range(count)]


def _solve_ordering(data: dict) -> object:
    decision = whynot.Decision.from_dict(data)
    return decision.order, decision.cost_if_first


def _sample_decision_dict(subgoal_count: int, p_success_range: tuple[float, float], rng: np.random.Generator) -> dict:
    positions = rng.uniform(0, 40, (subgoal_count, 2))
    names = "p_success", "success_cost", "exploration_cost", "robot_distance"
    values = rng.uniform([p_success_range[0], 10, 1, 1], [p_success_range[1], 80, 30, 40], (subgoal_count, 4)).tolist()
    return {
        "subgoals": [{"id": index, **dict(zip(names, row, strict=True))} for index, row in enumerate(values)],
        "between": np.linalg.norm(positions[:, None] - positions, axis=-1).tolist(),
    }


def _measure_panorama_overhead(scenario: Scenario, panorama: np.ndarray) -> float:
    """Return the CPU seconds that `panorama` adds to a decision. Only 4 subgoals are ordered, as that time cancels."""
    without_s, with_s = (
        measure_cpu_time(make_navigator(weighed_subgoals=4).decide, *scenario, panorama=image)
        for image in (None, panorama)
    )
    return with_s - without_s

"""Run in a new process by test_warmup.py. Prints numba's cache misses, and the signatures first used after warm-up."""

import json
import re
import sys

import numpy as np
from numba.core.dispatcher import Dispatcher

import whynot
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.registry import load_world
from whynot.warmup import warm_up


def list_jit_functions():
    modules = [module for name, module in list(sys.modules.items()) if re.match(r"whynot\.(?!simulation)", name)]
    return {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}


def list_signatures():
    return {f"{function.__name__}{signature}" for function in list_jit_functions() for signature in function.signatures}


def make_read_only(array):
    """Return a read-only copy, like the arrays of a ROS message."""
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def run_short_trip(world, resolution, convert_cells, goal, **options):
    """Map, decide, explain and intervene for three steps. Return the number of interventions."""
    laser, mapper = LaserSimulator(world, range_max=5), whynot.LaserMapper(resolution, origin=(0, 0, 1))
    navigator, pose = whynot.Navigator(weighed_subgoals=5, **options), (8.6, 42.2, 0)
    panorama = make_read_only(np.zeros((64, 128, 3), np.uint8))
    for step in range(3):
        scan = laser.simulate_scan(pose)
        mapper.add(whynot.Scan(pose, scan.angles[::-1], make_read_only(scan.ranges[::-1].astype(np.float32)), 5))
        grid = whynot.GridMap(convert_cells(mapper.grid.cells), resolution, mapper.grid.origin)
        decision = navigator.decide(grid, pose, goal, panorama=panorama, obstacles=grid)
        parsed_decision = whynot.Decision.from_dict(decision.to_dict())
        explanations = [whynot.why_not(parsed_decision, subgoal_id) for subgoal_id in decision.ids]
        if step == 1 and (counterfactuals := [explanation for explanation in explanations if explanation.changes]):
            navigator.accept(counterfactuals[0])
            navigator.never_go(subgoal=decision.order[0])
        pose = (*navigator.observation.terrain.route_to(decision.target)[:8][-1], 0)
        mapper.reset(grid)
    return len(navigator.interventions)


def main():
    warm_up("default")
    warm_signatures = list_signatures()
    cache_misses = [function.__name__ for function in list_jit_functions() if function.stats.cache_misses]
    world, boundary = load_world("building:1"), [(-400, 0), (50, 0), (50, 60), (-400, 60)]
    intervention_counts = [
        run_short_trip(world, 0.05, make_read_only, (8.8, 1.6)),
        run_short_trip(world, 0.1, np.asfortranarray, (-300, 40), boundary=boundary),
        run_short_trip(world, 0.2, lambda cells: cells.astype(float), (8, 2), robot_radius=0.05),
        run_short_trip(
            world, 0.1, make_read_only, (8.8, 1.6), questions=1, ask="first", advisor=lambda _: "not the first"
        ),
        run_short_trip(world, 0.05, lambda cells: cells.astype(np.int64), (8.6, 42.2)),
    ]
    result = {
        "cache_misses": cache_misses,
        "late_signatures": sorted(list_signatures() - warm_signatures),
        "intervention_count": sum(intervention_counts),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()

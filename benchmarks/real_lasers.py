"""Compare each log's free area with that from its returns alone, which no dropout can enlarge.

python benchmarks/real_lasers.py [--radius METERS] LOG...
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from whynot import LaserMapper, Settings
from whynot.mapping.grid import FREE
from whynot.replay.factory import open_log
from whynot.replay.log import SkipLog, Sources


def measure_log(path: Path, body: Settings) -> str:
    mappers = LaserMapper(body=body), LaserMapper(body=body)
    return_fractions, failure_count = [], 0
    with TemporaryDirectory() as temp_directory:
        for scan, pose, _ in open_log(path, Path(temp_directory), Sources(), settings=body).read_frames(SkipLog()):
            mappers[0].add(scan, pose)
            mappers[1].add(replace(scan, ranges=np.where(scan.has_return, scan.ranges, -np.inf)), pose)
            return_fractions.append(scan.has_return.mean())
            failure_count += scan.sensor in mappers[0].failures
    areas = [f"{np.count_nonzero(mapper.grid.cells == FREE) * mapper.grid.resolution**2:.0f}" for mapper in mappers]
    cells = [path.name, f"{len(return_fractions):,}", f"{1 - np.mean(return_fractions):.0%}", *areas, failure_count]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--radius", type=float, default=0.22, help="Radius of the robot, in meters.")
    arguments = parser.parse_args()
    print("| Log | Scans | Beams with no return | Free area (m2) | From returns alone (m2) | Laser failures |")
    for path in arguments.logs:
        print(measure_log(path, Settings(robot_radius=arguments.radius)), flush=True)


if __name__ == "__main__":
    main()

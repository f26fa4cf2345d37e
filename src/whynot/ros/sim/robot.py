"""The simulator node's robot: its drive, its sensors with their faults, and its localization."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from whynot.estimation.protocol import Panorama
from whynot.io import StrictModel
from whynot.mapping.grid import Point, Pose, format_point
from whynot.mapping.scan import Scan
from whynot.ros.sim.faults import FaultInjector, FaultScheduleParameters
from whynot.ros.sim.localization import FakeLocalizer, LocalizationParameters
from whynot.simulation.camera.rendering import PanoramaRenderer
from whynot.simulation.differential_drive import DifferentialDrive
from whynot.simulation.dynamic_obstacles import add_people_to_scan
from whynot.simulation.laser import DEFAULT_BEAM_COUNT, LaserSimulator
from whynot.simulation.laser_drivers import DRIVER_PROFILES, apply_driver, simulate_sweep
from whynot.simulation.noise import NOISY_BEAM_COUNT, add_scan_noise
from whynot.simulation.registry import load_world
from whynot.simulation.spawn import make_spawn_config
from whynot.simulation.types import LaserDriver

_FAULT_DURATION_S = 4.0
_BAD_RANGE_FRACTION = 0.3  # During the fault "bad_ranges".

SensorFault = Literal["no_scans", "no_transforms", "bad_ranges", "fewer_beams", "no_returns"]


class RobotParameters(StrictModel):
    localization: LocalizationParameters = LocalizationParameters()
    fault_schedule: FaultScheduleParameters = FaultScheduleParameters()
    world: str = Field(
        "building:0", description="The world to simulate: 'building:SEED', 'maze:SEED' or a map's YAML file."
    )
    start: Pose | None = Field(
        None, description="The robot's start pose [x, y, yaw] in the world's map. By default, one is sampled."
    )
    guide_to: Point | None = Field(
        None, description="The position [x, y] to which a maze's floor marks lead. By default, one is sampled."
    )
    body_radius: float = Field(
        0.18, gt=0, le=2, description="The robot's collision radius, in meters. Set `robot_radius` slightly larger."
    )
    laser_range: float = Field(12.0, ge=1, le=100, description="The laser's maximum range, in meters.")
    laser_field_of_view: float = Field(
        math.tau, gt=0, le=6.284, description="The laser's field of view, in radians, centered on the robot's heading."
    )
    laser_driver: LaserDriver = Field(
        "ideal", description="The real laser driver whose dropouts, special values and beam timing to imitate."
    )
    faults: tuple[SensorFault, ...] = Field((), description="Sensor faults to inject at random.")
    camera: bool = Field(True, description="Render and publish panoramas.")


class SimulatedRobot:
    def __init__(self, parameters: RobotParameters, log: Callable[[str], object]) -> None:
        world = load_world(parameters.world)
        start, goal, guide_path = make_spawn_config(
            world, parameters.body_radius, parameters.start, parameters.guide_to
        )
        log(f"Starting at {format_point(start)}. Try the goal {goal}")
        self._is_noisy = parameters.localization.noisy
        self._world_grid = world.grid
        self._rng = np.random.default_rng(parameters.fault_schedule.fault_seed)
        self._laser_driver = parameters.laser_driver
        self._previous_scan_pose = start
        self.people_positions: list[Point] = []
        self.drive = DifferentialDrive(world, start, radius_m=parameters.body_radius)
        self.localizer = FakeLocalizer(parameters.localization, world.grid, start, self._rng)
        durations_s: dict[str, float] = dict.fromkeys(parameters.faults, _FAULT_DURATION_S)
        self.fault_injector = FaultInjector(parameters.faults, durations_s, parameters.fault_schedule, log)
        self._laser = LaserSimulator(
            world,
            range_max=parameters.laser_range,
            field_of_view=parameters.laser_field_of_view,
            beam_count=NOISY_BEAM_COUNT if self._is_noisy else DEFAULT_BEAM_COUNT,
        )
        self._renderer = PanoramaRenderer(world, guide_path=guide_path) if parameters.camera else None
        # Trigger JIT compilation before the clock starts.
        self._laser.simulate_scan(start)
        self.render_panorama()

    def render_panorama(self) -> Panorama | None:
        """Return the camera's image, or None if the robot has no camera."""
        return self._renderer.render(self.drive.pose) if self._renderer else None

    def simulate_scan(self, step_index: int) -> Scan:
        """Return the sweep that has just ended, with the pose at its end. `step_index` varies the active fault."""
        poses, self._previous_scan_pose = (self._previous_scan_pose, self.drive.pose), self.drive.pose
        if profile := DRIVER_PROFILES.get(self._laser_driver):
            first_beam_pose, last_beam_pose = poses if profile.beam_times[0] < profile.beam_times[1] else poses[::-1]
            scan = simulate_sweep(self._simulate_ideal_scan, first_beam_pose, last_beam_pose)
            scan = replace(scan, pose=self.drive.pose)
        else:
            scan = self._simulate_ideal_scan(self.drive.pose)
        if self._is_noisy:
            scan = add_scan_noise(scan, self._world_grid, self._rng)
        fault = self.fault_injector.active_fault
        if fault == "no_returns":
            scan = replace(scan, ranges=np.full(len(scan.ranges), np.inf))
        scan = apply_driver(scan, self._laser_driver, self._rng)
        if fault == "fewer_beams":
            stride = 1 + step_index % 3
            return replace(scan, angles=scan.angles[::stride], ranges=scan.ranges[::stride])
        if fault == "bad_ranges":
            return _corrupt_ranges(scan, np.random.default_rng(step_index))
        return scan

    def _simulate_ideal_scan(self, pose: Pose) -> Scan:
        return add_people_to_scan(self._laser.simulate_scan(pose), self.people_positions)


def _corrupt_ranges(scan: Scan, rng: np.random.Generator) -> Scan:
    invalid_ranges = rng.choice([np.nan, -np.inf, 0.0, 65.5 + scan.range_max], len(scan.ranges))
    is_corrupt = rng.random(len(scan.ranges)) < _BAD_RANGE_FRACTION
    return replace(scan, ranges=np.where(is_corrupt, invalid_ranges, scan.ranges))

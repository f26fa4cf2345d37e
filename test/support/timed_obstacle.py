"""A simulated robot in a world where some cells are occupied for a given interval."""

import numpy as np
from support.maps import grid_from_ascii

from whynot.mapping.grid import FREE
from whynot.simulation.episodes import Episode
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

TWO_ROOMS = """
    ######################
    #..........#.........#
    #..........#.........#
    #..........#.........#
    #....................#
    #....................#
    #..........#.........#
    #..........#.........#
    ######################
"""
DOORWAY_CELLS = np.s_[15:25, 55:57]
TWO_ROOM_EPISODE = Episode(map="test", start=(1.05, 2.05), goal=(9.55, 3.55))


class TimedObstacleRobot(GridRobot):
    """Its laser sees `obstacle_cells` as occupied during `interval_s`."""

    def __init__(self, grid, episode, obstacle_cells, interval_s):
        self.obstacle_cells, self.interval_s, self.transparent_mask = obstacle_cells, interval_s, grid.cells == FREE
        world = World("test", grid)
        self.laser = LaserSimulator(world, transparent_mask=self.transparent_mask)
        super().__init__(TraversabilityMap(world, 0.22), episode, RobotConfig(camera=False, stride=0.5))

    def _scan_and_update_map(self):
        self.transparent_mask[self.obstacle_cells] = not self.interval_s[0] <= self.time_s < self.interval_s[1]
        self.mapper.add_scan(self.laser.simulate_scan(self.pose), self.time_s)


def make_two_room_robot(interval_s, obstacle_cells=DOORWAY_CELLS):
    return TimedObstacleRobot(grid_from_ascii(TWO_ROOMS), TWO_ROOM_EPISODE, obstacle_cells, interval_s)

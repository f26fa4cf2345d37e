"""The system tests' world: an apartment that the robot crosses in seconds.

+--------------+--------------+
|                             |
|              |          G   |     S start, G goal
|   S          |              |
|              +-----+        |
|     +--+           |        |
|     +--+     |     |        |     the box is sealed
+--------------+-----+--------+
"""

import cv2
import numpy as np

START = (2.0, 3.5)
GOAL = (12.0, 4.5)
SEALED_GOAL = (4.0, 1.4)
GOAL_IN_WALL = (0.125, 3.5)


def write_apartment_map(output_directory):
    """Write the map in map_server's format, and return the path of its YAML file."""
    image = np.full((140, 280), 254, np.uint8)  # Row 0 is y = 0.
    image[:3] = image[-3:] = image[:, :3] = image[:, -3:] = 0
    image[:, 139:142] = image[55:58, 140:200] = image[:58, 197:200] = image[16:40, 60:100] = 0
    image[25:45, 139:142] = image[105:125, 139:142] = image[19:37, 63:97] = 254
    cv2.imwrite(str(output_directory / "apartment.png"), image[::-1])
    map_path = output_directory / "apartment.yaml"
    map_path.write_text(
        "{image: apartment.png, resolution: 0.05, origin: [0, 0, 0], negate: 0, occupied_thresh: 0.65,"
        " free_thresh: 0.196}"
    )
    return map_path

"""Enumerated values that `--help` lists. Standard library only, so that the command line starts quickly."""

from typing import Literal

LaserDriver = Literal["ideal", "rplidar", "lds", "lds02", "hokuyo"]

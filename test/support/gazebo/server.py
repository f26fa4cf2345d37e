"""Runs the Gazebo that `make gazebo` installs, headless and isolated from other Gazebo instances."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from whynot.simulation.gazebo.robot import GAZEBO_COMMAND
from whynot.simulation.gazebo.world import WORLD_FILENAME, GazeboWorldConfig, write_world
from whynot.simulation.isolation import isolate_gazebo

GAZEBO_PREFIX = Path(sys.prefix, "gazebo")
# setpriv kills the server if its parent exits.
_SERVER_COMMAND = ("setpriv", "--pdeathsig", "KILL", *GAZEBO_COMMAND, "-s", "-r", "--headless-rendering")


@contextmanager
def launch_server(config: GazeboWorldConfig) -> Iterator[subprocess.Popen]:
    """Run a Gazebo server in a new partition. Only gz.transport nodes created inside the block can reach it."""
    # Do not inherit the environment, since a sourced ROS points at its own Gazebo.
    environment = isolate_gazebo() | {
        "HOME": str(Path.home()),
        "PATH": f"{GAZEBO_PREFIX}/bin:{os.defpath}",
        "OGRE2_RESOURCE_PATH": f"{GAZEBO_PREFIX}/lib/OGRE-Next",
    }
    with TemporaryDirectory(prefix="whynot_gazebo_") as temp_directory:
        world_path = Path(temp_directory, "world", WORLD_FILENAME)
        write_world(config, world_path.parent)
        with subprocess.Popen([*_SERVER_COMMAND, str(world_path)], env=environment) as server:
            try:
                yield server
            finally:
                server.kill()

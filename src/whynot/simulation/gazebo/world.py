"""Writes the SDF file of a world with the robot in it."""

import json
import sys
from pathlib import Path

import jinja2
from pydantic import Field

from whynot.errors import WhynotError
from whynot.io import StrictModel, validate_model
from whynot.mapping.grid import Point, Pose, format_point
from whynot.simulation.camera.appearance import SceneAppearance
from whynot.simulation.camera.materials import Theme
from whynot.simulation.gazebo import robot
from whynot.simulation.gazebo.meshes import write_meshes
from whynot.simulation.registry import load_world
from whynot.simulation.spawn import SpawnConfig, make_spawn_config

WORLD_FILENAME = "world.sdf"


class GazeboWorldConfig(StrictModel):
    """The field names are arguments of gazebo.launch.py."""

    world: str = Field("maze:0", description="World to load: 'building:SEED', 'maze:SEED' or a map's YAML file.")
    start: Pose | None = Field(None, description="Start pose [x, y, yaw] in the map frame. Sampled by default.")
    guide_to: Point | None = Field(
        None, description="Position [x, y] to which a maze's floor marks lead. Sampled by default."
    )
    theme: Theme = Field("office", description="Material theme. No pretrained model was trained on 'cellar'.")
    camera: bool = Field(True, description="Whether the robot has its ring of four cameras.")
    speed_up: float = Field(1.0, gt=0, le=100, description="Maximum real-time factor of the simulation.")


def write_world(config: GazeboWorldConfig, output_directory: Path) -> SpawnConfig:
    """Create `output_directory`, and write `WORLD_FILENAME` and its meshes there. Gazebo's frame is the map frame."""
    world = load_world(config.world)
    spawn = make_spawn_config(world, robot.BODY_RADIUS_M, config.start, config.guide_to)
    output_directory.mkdir()
    write_meshes(world.grid, SceneAppearance(world, guide_path=spawn.guide_path, theme=config.theme), output_directory)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), undefined=jinja2.StrictUndefined
    )
    sdf = templates.get_template(f"{WORLD_FILENAME}.jinja").render(robot=robot, config=config, start=spawn.start)
    (output_directory / WORLD_FILENAME).write_text(sdf)
    return spawn


def main() -> int:
    """Run `gazebo_world OUTPUT_DIRECTORY CONFIG_JSON`, through which the launch file calls `write_world`."""
    if len(sys.argv) != 3:
        sys.exit("Usage: gazebo_world OUTPUT_DIRECTORY CONFIG_JSON")
    try:
        spawn = write_world(validate_model(GazeboWorldConfig, json.loads(sys.argv[2])), Path(sys.argv[1]))
    except (WhynotError, json.JSONDecodeError, OSError) as error:
        sys.exit(str(error))
    print(f"Starting at {format_point(spawn.start)}. Try the goal {format_point(spawn.goal)}")
    return 0

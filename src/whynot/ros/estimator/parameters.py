"""The estimator node's parameters. Every node imports this module, so it must not import ONNX Runtime."""

from pydantic import Field

from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.services import ServiceParameters
from whynot.ros.common.state_paths import DEFAULT_INTERVENTIONS_DIRECTORY, SIMULATION_DIRECTORY
from whynot.ros.estimator.camera import CameraParameters


class EstimatorParameters(FrameParameters):
    cameras: CameraParameters = CameraParameters()
    services: ServiceParameters = ServiceParameters()
    estimator: str = Field(
        "default",
        description="Estimator to load: a shipped model's name, 'geometric', a model file or 'package.module:name'.",
    )
    prior_map: str = Field(
        "", description="Map file of an inaccurate floor plan in the map frame. It is evidence, and never drivable."
    )
    interventions: str = Field(
        DEFAULT_INTERVENTIONS_DIRECTORY,
        min_length=1,
        description="Directory that stores interventions, with a subdirectory for each namespace. With `use_sim_time`,"
        f" the default is under `{SIMULATION_DIRECTORY}`.",
    )

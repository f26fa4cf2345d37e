"""The web node's parameters, apart from the node so that other nodes can validate them without importing a server."""

from pydantic import Field

from whynot.live.config import ServerConfig
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.state_paths import DEFAULT_WEB_DIRECTORY, SIMULATION_DIRECTORY


class WebParameters(FrameParameters):
    server: ServerConfig = ServerConfig()
    web_directory: str = Field(
        DEFAULT_WEB_DIRECTORY,
        min_length=1,
        description="Directory with a subdirectory for each namespace, whose file `link` holds the live page's address"
        f" and token. With `use_sim_time`, the default is under `{SIMULATION_DIRECTORY}`.",
    )
    web_keep_token: bool = Field(
        False, description="Reuse the token in the file `link`, so that a bookmark still works after a restart."
    )

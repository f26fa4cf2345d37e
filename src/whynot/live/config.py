"""The address of the live page. This imports no server, so that commands and nodes can declare their options."""

from pydantic import Field

from whynot.io import StrictModel


class ServerConfig(StrictModel):
    web_host: str = Field(
        "127.0.0.1",
        min_length=1,
        description="Address that the live page listens on. `0.0.0.0` opens it to the network, without encryption.",
    )
    web_port: int = Field(8484, ge=0, le=65_535, description="TCP port of the live page; 0 picks a free one.")

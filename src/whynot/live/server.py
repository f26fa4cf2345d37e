"""Runs the live page's application under uvicorn, in a background thread."""

import ipaddress
import secrets
import socket
import threading

import uvicorn

from whynot.errors import ConfigError
from whynot.live.app import create_app
from whynot.live.config import ServerConfig
from whynot.live.robot import LiveRobot

_TOKEN_BYTES = 24
_SHUTDOWN_TIMEOUT_S = 1


class LiveServer:
    """Listens from construction until `close`.

    Attributes:
        url: The page's address, without the token.
        link: The address with the token. Whoever has it can move the robot.
        is_loopback: Whether only this computer can connect.

    Raises:
        ConfigError: The address cannot be bound.
    """

    def __init__(self, robot: LiveRobot, robot_name: str, config: ServerConfig, token: str | None = None) -> None:
        listener = _bind_socket(config)
        address_text, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(address_text)
        host = f"[{address}]" if address.version == 6 else str(address)
        token = token or secrets.token_urlsafe(_TOKEN_BYTES)
        self.is_loopback = address.is_loopback
        self.url = f"http://{socket.gethostname() if address.is_unspecified else host}:{port}/"
        self.link = f"{self.url}#token={token}"
        # On loopback, any other Host is DNS rebinding. On a network, the robot's names are not known.
        allowed_hosts = [host, "localhost"] if self.is_loopback else ["*"]
        self._server = uvicorn.Server(
            uvicorn.Config(
                create_app(robot, robot_name, token, allowed_hosts),
                log_config=None,
                log_level="error",
                access_log=False,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
            )
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def request_stop(self) -> None:
        """Stop accepting requests. Those in progress still need the robot's thread, until `is_running` is False."""
        self._server.should_exit = True

    def close(self) -> None:
        self.request_stop()
        self._thread.join()


def _bind_socket(config: ServerConfig) -> socket.socket:
    host, port = config.web_host, config.web_port
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError, ValueError) as error:  # The last two are for a host that cannot be encoded.
        raise ConfigError(f"cannot serve the live page on host {host!r} and port {port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Otherwise each response's body waits 40 ms.
    return listener

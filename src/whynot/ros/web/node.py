"""The web node: serves the live page. It only subscribes and calls services, so no other node waits for it."""

import sys

from whynot.live.server import LiveServer
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.spin import run_node
from whynot.ros.common.state_paths import get_state_directory
from whynot.ros.web.link_file import publish_link, read_token
from whynot.ros.web.monitor import RobotMonitor
from whynot.ros.web.parameters import WebParameters
from whynot.ros.web.robot import RosRobot
from whynot.warmup import warm_up_planning


class WebNode(BaseNode[WebParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_web", WebParameters)
        warm_up_planning()
        parameters = self.parameters
        link_path = get_state_directory(self, parameters.web_directory) / "link"
        token = read_token(link_path) if parameters.web_keep_token else None
        self._monitor = RobotMonitor(self)
        self._server = LiveServer(RosRobot(self, self._monitor), self._get_robot_name(), parameters.server, token)
        publish_link(self._server.link, link_path)
        self.get_logger().info(f"The live page is on {self._server.url}. Its link, with the token, is in {link_path}")
        if not self._server.is_loopback:
            self.get_logger().warning("The live page is open to the network, and its token travels unencrypted")

    def on_shutdown(self) -> bool:
        self._server.request_stop()
        return not self._server.is_running

    def destroy_node(self) -> None:
        self._server.close()
        super().destroy_node()

    def _get_robot_name(self) -> str:
        name = self.get_namespace().strip("/") or "robot"
        return f"{name} (simulated time)" if self.get_parameter("use_sim_time").value else name


def main() -> int:
    return run_node(WebNode)


if __name__ == "__main__":
    sys.exit(main())

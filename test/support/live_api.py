"""An HTTP client of the live page's server, and a simulated robot to serve."""

import json
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from whynot.demo.live import DemoRobot
from whynot.live.config import ServerConfig
from whynot.live.server import LiveServer

_WAIT_TIMEOUT_S = 120


class LiveClient:
    def __init__(self, link):
        self.link = link
        self.url, _, self.token = link.partition("#token=")
        self.address = urlsplit(link).netloc

    def send_request(self, path, body=None, **headers):
        """POST `body` if given, and otherwise GET. Return the status and the text. A header of None is omitted."""
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        with closing(HTTPConnection(self.address, timeout=_WAIT_TIMEOUT_S)) as connection:
            method = "GET" if body is None else "POST"
            connection.request(method, path, body, {name: value for name, value in headers.items() if value})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def get_state(self, since_s=0):
        status, text = self.send_request(f"/api/state?since_s={since_s}")
        assert status == 200, text
        return json.loads(text)

    def send_command(self, name, /, **fields):
        """Send a command as a page with the latest state does. Return the status and the text."""
        state = self.get_state()
        body = json.dumps({"state_time_s": state["time_s"], "trip": state["trip"], **fields})
        return self.send_request(f"/api/{name}", body)

    def run_command(self, name, /, **fields):
        status, text = self.send_command(name, **fields)
        assert status == 200, text
        return json.loads(text)

    def wait_for_state(self, condition):
        """Return the first state that satisfies `condition`."""
        deadline_s = time.monotonic() + _WAIT_TIMEOUT_S
        while not condition(state := self.get_state()):
            assert time.monotonic() < deadline_s, (state["state"], state["reason"])
            time.sleep(0.05)
        return state


@contextmanager
def serve_demo_robot(scenario, output_directory, *, is_paused=True, robot_name="test", **options):
    """Yield a client and the server of a simulated robot. If paused, it has made one decision and has not moved."""
    robot = DemoRobot(scenario, "geometric", output_directory, **options)
    server = LiveServer(robot, robot_name, ServerConfig(web_port=0))
    thread, client = threading.Thread(target=robot.run), LiveClient(server.link)
    thread.start()
    try:
        if is_paused:
            assert client.send_request("/api/pause", "{}")[0] == 200
            client.wait_for_state(lambda state: state["decision"])
        yield client, server
    finally:
        server.close()
        robot.stop()
        thread.join()

"""The QoS of every service server and client, including those of actions."""

from rclpy.qos import QoSProfile

MAX_REQUEST_BURST = 50  # Requests that may arrive at once.

# DDS silently overwrites the oldest request or reply in a full queue, and rclpy's default depth is 10. The margin over
# BURST lets excess requests be rejected with a reply.
SERVICE_QOS = QoSProfile(depth=4 * MAX_REQUEST_BURST)

# Keyword arguments of ActionServer and ActionClient.
ACTION_QOS = {f"{service}_service_qos_profile": SERVICE_QOS for service in ("goal", "result", "cancel")}

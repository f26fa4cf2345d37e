"""Every topic, service and action of the nodes. All names except `/clock` are relative, so namespaces work.

docs/reference.md is generated from these. A test compares `publishers`, `subscribers` and `server` with the real nodes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from action_msgs.msg import GoalStatusArray
from action_msgs.srv import CancelGoal
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, PoseArray, PoseStamped, Twist, TwistStamped
from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray
from whynot_nav import msg, srv


class TopicSpec(NamedTuple):
    """A topic's name, message type and QoS, and its row in the reference."""

    name: str
    type: Any
    publishers: str = ""
    subscribers: str = ""
    description: str = ""
    depth: int = 1  # With 1, a slow subscriber skips to the latest message.
    latched: bool = False
    best_effort: bool = False  # For subscribers only, which then match publishers of either reliability.

    def get_qos(self, *, subscriber: bool) -> QoSProfile:
        is_best_effort = subscriber and self.best_effort
        return QoSProfile(
            depth=self.depth,
            reliability=ReliabilityPolicy.BEST_EFFORT if is_best_effort else ReliabilityPolicy.RELIABLE,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if self.latched else DurabilityPolicy.VOLATILE,
        )

    def match_publishers(self, publishers: Sequence[Any]) -> "TopicSpec":
        """Return this topic with the strongest QoS that all of these TopicEndpointInfos offer."""
        profiles = [publisher.qos_profile for publisher in publishers]
        return self._replace(
            latched=all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles),
            best_effort=any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in profiles),
        )


class ServiceSpec(NamedTuple):
    """A service's name and type, and its row in the reference."""

    name: str
    type: Any
    server: str = ""
    description: str = ""


_SENSOR_PUBLISHERS = "robot, simulator"
_TF_SUBSCRIBERS = "mapper, estimator, planner, follower, web"

# From the robot, SLAM and Nav2
SCAN = TopicSpec(
    "scan",
    LaserScan,
    _SENSOR_PUBLISHERS,
    "mapper, planner, follower",
    "Laser scans, or `PointCloud2`; any reliability",
    depth=10,
    best_effort=True,
)
PANORAMA = TopicSpec(
    "panorama",
    Image,
    _SENSOR_PUBLISHERS,
    "estimator",
    "Optional: equirectangular images, unless parameters name other cameras",
    best_effort=True,
)
# With a reliable subscription, one lost packet would delay all later transforms.
TF = TopicSpec(
    "tf",
    TFMessage,
    _SENSOR_PUBLISHERS,
    _TF_SUBSCRIBERS,
    "The transforms from the map to the robot",
    depth=100,
    best_effort=True,
)
TF_STATIC = TopicSpec(
    "tf_static", TFMessage, _SENSOR_PUBLISHERS, _TF_SUBSCRIBERS, "The sensor mounts", depth=100, latched=True
)
MAP = TopicSpec(
    "map",
    OccupancyGrid,
    "SLAM, mapper, simulator",
    "mapper, planner, Nav2, follower, web",
    "SLAM's map, or the mapper's if there is no SLAM",
    latched=True,
)
KEEPOUT = TopicSpec("keepout_filter_mask", OccupancyGrid, "Nav2", "planner", "Optional: a keepout mask", latched=True)
COSTMAP = TopicSpec(
    "global_costmap/costmap", OccupancyGrid, "Nav2", "mapper", "Optional: additional obstacles", latched=True
)
COSTMAP_UPDATES = TopicSpec(
    f"{COSTMAP.name}_updates", OccupancyGridUpdate, "Nav2", "mapper", "Partial updates of that costmap", depth=20
)
NAV2_PLAN = TopicSpec("plan", Path, "Nav2", "planner", "Optional: Nav2's path, which is checked against the keepouts")

# From the operator
GOAL = TopicSpec("whynot/goal_pose", PoseStamped, "RViz", "planner", "A goal, as for the action")
CLICK = TopicSpec(
    "clicked_point",
    PointStamped,
    "RViz",
    "explainer",
    "A why-not query about that point, or the reply to a pending question",
)

# The planning pipeline, in order
SETTINGS = TopicSpec(
    "whynot/settings", String, "planner", "mapper, web", "`Settings` as JSON; the mapper waits for it", latched=True
)
MERGE_SUBGOALS = TopicSpec(
    "whynot/merge_subgoals", Bool, "estimator", "mapper, planner", "Whether the model merges subgoals", latched=True
)
TRIP = TopicSpec(
    "whynot/trip", msg.Trip, "planner", "mapper, estimator, explainer, simulator, web", "The active trip", latched=True
)
SUBGOALS = TopicSpec(
    "whynot/subgoals",
    msg.Subgoals,
    "mapper",
    "estimator, planner, recorder, web",
    "The subgoals, with their map and the robot's pose",
)
ESTIMATES = TopicSpec(
    "whynot/estimates", msg.Estimates, "estimator", "planner", "The estimates, with the subgoals that they are for"
)
DECISION = TopicSpec(
    "whynot/decision",
    msg.Decision,
    "planner",
    "estimator, explainer, recorder, simulator, web",
    "Each decision, with all of its inputs",
    depth=20,
    latched=True,
)
PRIOR_MAP = TopicSpec(
    "whynot/prior_map", OccupancyGrid, "estimator", "RViz", "The file `prior_map`, to click goals on", latched=True
)
VIEW = TopicSpec("whynot/view", Image, "estimator", "recorder, web", "The panorama that the estimator used", depth=20)
VIEW_POSE = TopicSpec(
    "whynot/view_pose", PoseStamped, "estimator", "recorder, web", "The robot's pose for that panorama", depth=20
)

# To Nav2, and for recovery from a node's failure
WHYNOT_MAP = TopicSpec(
    "whynot/map", OccupancyGrid, "mapper", "Nav2", "The map, fused with the latest scans", latched=True
)
WHYNOT_KEEPOUT = TopicSpec(
    "whynot/keepout_mask", OccupancyGrid, "planner", "Nav2, web", "A mask of all keepouts", latched=True
)
HEARTBEAT = TopicSpec(
    "whynot/heartbeat", GoalStatusArray, "planner", "mapper", "The planner's Nav2 goals, at 4 Hz", latched=True
)
LASER_FAULT = TopicSpec(
    "whynot/laser_fault", String, "mapper", "planner", "Why a laser is unusable, or empty", latched=True
)
LAST_SUBGOALS = TopicSpec(
    "whynot/last_subgoals",
    msg.Subgoals,
    "planner",
    "mapper",
    "The latest subgoals, for a restarted mapper",
    latched=True,
)

# To the operator
STATE = TopicSpec(
    "whynot/state", msg.State, "planner", "recorder, web, you", "The trip state, for programs", depth=10, latched=True
)
STATUS = TopicSpec("whynot/status", String, "planner", "you", "What the robot does, or why it waits", latched=True)
DIAGNOSTICS = TopicSpec(
    "diagnostics",
    DiagnosticArray,
    "every node",
    "web, you",
    "Missing, stale or invalid inputs, and internal errors",
    depth=20,
)
PLAN = TopicSpec("whynot/plan", Path, "planner", "RViz, web", "The path to the current target", latched=True)
MARKERS = TopicSpec("whynot/markers", MarkerArray, "explainer", "RViz", "The subgoals and their order", latched=True)
ZONE_MARKERS = TopicSpec("whynot/zone_markers", MarkerArray, "planner", "RViz", "Zones and the boundary", latched=True)
BEARINGS = TopicSpec("whynot/bearings", Image, "estimator", "RViz", "The panorama with the subgoals' bearings")

# Explanations and questions
ANSWER = TopicSpec(
    "whynot/answer", msg.Answer, "explainer", "estimator, you", "Every why-not answer", depth=10, latched=True
)
ANSWER_MARKERS = TopicSpec(
    "whynot/answer_markers", MarkerArray, "explainer", "RViz", "The actual and the counterfactual plan", latched=True
)
ANSWER_PICTURE = TopicSpec(
    "whynot/answer_picture", Image, "explainer", "RViz", "The text of an answer or a question", latched=True
)
ACCEPTED = TopicSpec(
    "whynot/accepted",
    msg.Intervention,
    "estimator",
    "planner, recorder",
    "Each new intervention, which clears earlier advice",
)
EVIDENCE_REQUEST = TopicSpec(
    "whynot/evidence_request", msg.EvidenceRequest, "explainer", "estimator", "The estimate to compute saliency for"
)
EVIDENCE = TopicSpec(
    "whynot/evidence", String, "estimator", "you", "The saliency of an estimate, as text", latched=True
)
EVIDENCE_PICTURE = TopicSpec(
    "whynot/evidence_picture", Image, "estimator", "RViz", "Saliency on the panorama", latched=True
)
EVIDENCE_MARKERS = TopicSpec(
    "whynot/evidence_markers", MarkerArray, "estimator", "RViz", "Saliency on the map", latched=True
)
QUESTION = TopicSpec(
    "whynot/question", msg.Question, "planner", "explainer, web, you", "The robot's pending question", latched=True
)
QUESTION_MARKERS = TopicSpec(
    "whynot/question_markers", MarkerArray, "explainer", "RViz", "The question's options", latched=True
)

# The simulator and the follower
CLOCK = TopicSpec("/clock", Clock, "simulator", "every node", "Simulated time, with `use_sim_time`")
VELOCITY = TopicSpec(
    "cmd_vel", TwistStamped, "follower", "simulator", "Velocity commands; for `Twist`, see `enable_stamped_cmd_vel`"
)
ODOMETRY = TopicSpec("odom", Odometry, "simulator", "Nav2", "Odometry, which is exact unless `noisy`", depth=100)
TRUE_POSE = TopicSpec("simulator/true_pose", PoseStamped, "simulator", "you", "The ground-truth pose")
PEOPLE = TopicSpec(
    "simulator/people",
    PoseArray,
    "you",
    "simulator",
    "Positions of people for the laser to see, until the next message",
)
RUN_UNTIL = TopicSpec(
    "simulator/run_until", Clock, "you", "simulator", "The time at which the clock stops", latched=True
)

WHY_NOT = ServiceSpec(
    "whynot/why_not", srv.WhyNot, "explainer", "Explains why the robot is not heading for a subgoal or place"
)
ACCEPT = ServiceSpec(
    "whynot/accept",
    srv.Accept,
    "estimator",
    "Applies an answer's changes as an intervention, so that the robot heads there",
)
KEEP = ServiceSpec("whynot/keep", srv.Amend, "estimator", "Keeps an intervention for later trips")
UNDO = ServiceSpec("whynot/undo", srv.Amend, "estimator", "Undoes an intervention")
LIST_INTERVENTIONS = ServiceSpec(
    "whynot/list_interventions", srv.ListInterventions, "estimator", "Lists the active interventions"
)
SAVE_MODEL = ServiceSpec(
    "whynot/save_model", srv.SaveModel, "estimator", "Writes the model and the active interventions to a new file"
)
ADVISE = ServiceSpec("whynot/advise", srv.Advise, "planner", "Answers the robot's question")
NEVER_GO = ServiceSpec(
    "whynot/never_go", srv.NeverGo, "planner", "Adds a never-go (keepout) zone, which persists across restarts"
)
LIFT = ServiceSpec("whynot/lift", srv.Lift, "planner", "Removes a never-go zone")
LIST_ZONES = ServiceSpec("whynot/list_zones", srv.ListZones, "planner", "Lists the never-go zones")
CONFIRM_ZONES = ServiceSpec(
    "whynot/confirm_zones",
    Trigger,
    "planner",
    "Confirms that the zones, boundary and mask are valid on the current map",
)
FORGET_KEEPOUT = ServiceSpec(
    "whynot/forget_keepout_mask", Trigger, "planner", "Stops waiting for a keepout mask that the robot obeyed earlier"
)
PAUSE = ServiceSpec("whynot/pause", Trigger, "planner", "Stops the robot, also across restarts. Planning continues")
RESUME = ServiceSpec("whynot/resume", Trigger, "planner", "Resumes a paused trip")
CANCEL = ServiceSpec("whynot/cancel", Trigger, "planner", "Ends the trip, which its client sees as cancelled")

NAVIGATE_ACTION = "whynot/navigate_to_pose"
NAV2_ACTION = "navigate_to_pose"


def list_specs[Spec: (TopicSpec, ServiceSpec)](spec_type: type[Spec]) -> list[Spec]:
    """Return every topic, or every service, in order of definition."""
    return [value for value in globals().values() if isinstance(value, spec_type)]


def get_velocity_topic(*, stamped: bool) -> TopicSpec:
    return VELOCITY if stamped else VELOCITY._replace(type=Twist)


def get_costmap_updates_topic(costmap_topic: str) -> TopicSpec:
    return COSTMAP_UPDATES._replace(name=f"{costmap_topic}_updates")


def get_nav2_plan_topic(action: str) -> TopicSpec:
    """Return `plan` in the namespace of Nav2's `action`."""
    namespace, separator, _ = action.rpartition("/")
    return NAV2_PLAN._replace(name=namespace + separator + NAV2_PLAN.name)


def get_goal_status_topic(action: str) -> TopicSpec:
    return TopicSpec(f"{action}/_action/status", GoalStatusArray, latched=True)


def get_cancel_service(action: str) -> ServiceSpec:
    return ServiceSpec(f"{action}/_action/cancel_goal", CancelGoal)

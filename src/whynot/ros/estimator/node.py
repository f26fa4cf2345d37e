"""The estimator node: subscribes to subgoals and images, and publishes estimates.

It is the only node that subscribes to the cameras or loads the model.
"""

import sys

from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Bool, Header
from whynot_nav import msg

from whynot.estimation.loading import load_estimator
from whynot.estimation.protocol import Observation, View, get_revision, uses_merged_subgoals
from whynot.estimation.views import ViewCache
from whynot.intervention.manager import InterventionManager
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.prior.prior_map import AlignedPrior, PriorMap
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.spin import run_node
from whynot.ros.common.state_paths import get_state_directory
from whynot.ros.estimator.camera import CameraSubscriber
from whynot.ros.estimator.interventions import InterventionServices
from whynot.ros.estimator.parameters import EstimatorParameters
from whynot.ros.estimator.saliency import SaliencyWorker
from whynot.ros.rviz.bearings import render_bearings_image
from whynot.warmup import warm_up_planning


class EstimatorNode(BaseNode[EstimatorParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_estimator", EstimatorParameters)
        parameters = self.parameters
        estimator = load_estimator(parameters.estimator)
        self._prior_map = PriorMap(parameters.prior_map) if parameters.prior_map else None
        warm_up_planning(estimator)
        self._interventions = InterventionManager(estimator, get_state_directory(self, parameters.interventions))
        self._intervention_services = InterventionServices(self, self._interventions)
        self._saliency_worker = SaliencyWorker(self)
        self._cameras = CameraSubscriber(
            self, parameters.cameras, map_frame=parameters.map_frame, robot_frame=parameters.robot_frame
        )
        self._trip_id = 0
        self._view_cache = ViewCache()
        self._estimates_publisher = self.add_publisher(topics.ESTIMATES)
        self._view_publisher = self.add_publisher(topics.VIEW)
        self._view_pose_publisher = self.add_publisher(topics.VIEW_POSE)
        self._bearings_publisher = self.add_publisher(topics.BEARINGS)
        self.add_publisher(topics.MERGE_SUBGOALS).publish(Bool(data=uses_merged_subgoals(estimator)))
        prior_map_publisher = self.add_publisher(topics.PRIOR_MAP)
        if self._prior_map:
            prior_map_publisher.publish(conversions.grid_to_ros(self._prior_map.grid, self.make_header()))
        self.subscribe(topics.SUBGOALS, self._on_subgoals)

    def _on_subgoals(self, message: msg.Subgoals) -> None:
        if message.trip.id != self._trip_id:
            self._trip_id, self._view_cache = message.trip.id, ViewCache()
            self._intervention_services.update_trip(message.trip)  # The subgoals may arrive before the trip message.
        planning_map, subgoals = conversions.subgoals_from_ros(message)
        if view := self._cameras.pop_view():
            self._publish_view(view, planning_map, subgoals, message.header)
        views = self._view_cache.update(planning_map, subgoals, view)
        estimates = self._interventions.estimate_subgoals(
            Observation(planning_map, views), subgoals, self._align_prior(planning_map)
        )
        revision = get_revision(self._interventions.estimator, self.parameters.estimator)
        self._saliency_worker.cache_input(message, views, self._interventions.estimator)
        self._estimates_publisher.publish(
            msg.Estimates(
                judged=message,
                revision=revision,
                estimates=conversions.estimates_to_ros(estimates),
                without_prior_map=conversions.estimates_to_ros(self._interventions.estimates_without_prior),
            )
        )

    def _align_prior(self, planning_map: PlanningMap) -> AlignedPrior | None:
        if self._prior_map is None:
            return None
        prior = self._prior_map.update(planning_map)
        if not (prior or planning_map.reachable_goal):
            self.diagnostics.warn(
                f"Ignoring prior_map while only {self._prior_map.agreement:.0%} of it agrees with the scans"
            )
        return prior

    def _publish_view(self, view: View, planning_map: PlanningMap, subgoals: list[Subgoal], header: Header) -> None:
        if self._view_publisher.get_subscription_count():
            self._view_publisher.publish(conversions.panorama_to_ros(view.panorama, header))
            self._view_pose_publisher.publish(PoseStamped(header=header, pose=conversions.pose_to_ros(view.pose)))
        if self._bearings_publisher.get_subscription_count():
            image = render_bearings_image(view, planning_map, subgoals)
            self._bearings_publisher.publish(conversions.panorama_to_ros(image, header))


def main() -> int:
    return run_node(EstimatorNode)


if __name__ == "__main__":
    sys.exit(main())

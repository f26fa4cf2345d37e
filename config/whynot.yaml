# The parameters that are most often changed, at their defaults. docs/reference.md lists them all.

/**/whynot_mapper:
  ros__parameters:
    resolution: 0.05
    update_period: 0.5

/**/whynot_estimator:
  ros__parameters:
    estimator: default

/**/whynot_planner:
  ros__parameters:
    robot_radius: 0.22  # the mapper and the estimator take this from the planner
    goal_tolerance: 0.3  # keep it above the tolerance of Nav2's goal checker
    questions: 0  # maximum number of questions to the operator per trip
    answer_timeout: 60.0

/**/whynot_explainer:
  ros__parameters:
    kept_decisions: 2000

/**/whynot_recorder:
  ros__parameters:
    pictures: false

# The simulated robot, and the path follower that replaces Nav2.

/**/whynot_simulator:
  ros__parameters:
    world: building:0
    body_radius: 0.18
    speed_up: 1.0

/**/whynot_follower:
  ros__parameters:
    robot_radius: 0.22
    max_speed: 0.8

# Nav2 for a round differential-drive robot of radius 0.18 m in unknown space, on Jazzy or Kilted. launch/nav2.launch.py starts it.
# Lines marked "whynot" are those to copy into a Nav2 file of your own; docs/robot.md says why.
# Topics are absolute because Jazzy's costmaps would look for them in their own namespaces. The launch remaps them.

/**/lifecycle_manager_navigation:
  ros__parameters:
    bond_timeout: 10.0

/**/costmap_filter_info_server:  # whynot: tells the keepout layers where its zones, boundary and mask are
  ros__parameters:
    filter_info_topic: /whynot/keepout_info
    mask_topic: /whynot/keepout_mask

/**/bt_navigator:
  ros__parameters:
    global_frame: map
    robot_base_frame: base_link
    default_server_timeout: 1000  # ms; the default of 20 aborts goals whenever the computer is busy
    bt_loop_duration: 50  # ms, and so between feedback messages
    action_server_result_timeout: 10.0  # Jazzy otherwise lists 15 minutes of old goals in each status message
    wait_for_service_timeout: 10000
    navigators: [navigate_to_pose]
    navigate_to_pose:
      plugin: nav2_bt_navigator::NavigateToPoseNavigator

/**/planner_server:
  ros__parameters:
    expected_planner_frequency: 1.0
    planner_plugins: [GridBased]
    GridBased:
      plugin: nav2_navfn_planner::NavfnPlanner
      tolerance: 0.5
      allow_unknown: false  # whynot

/**/controller_server:
  ros__parameters:
    controller_frequency: 10.0
    failure_tolerance: 1.0
    progress_checker_plugins: [progress_checker]
    goal_checker_plugins: [goal_checker]
    controller_plugins: [FollowPath]
    progress_checker:
      plugin: nav2_controller::SimpleProgressChecker
      required_movement_radius: 0.3
      movement_time_allowance: 10.0
    goal_checker:
      plugin: nav2_controller::SimpleGoalChecker
      xy_goal_tolerance: 0.2  # whynot
      yaw_goal_tolerance: 3.15  # whynot
    FollowPath:
      plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
      desired_linear_vel: 0.5
      lookahead_dist: 0.4
      rotate_to_heading_angular_vel: 1.0
      max_allowed_time_to_collision_up_to_carrot: 0.5
      regulated_linear_scaling_min_radius: 0.6
      regulated_linear_scaling_min_speed: 0.15
      cost_scaling_dist: 0.4
      inflation_cost_scaling_factor: 3.0
      transform_tolerance: 0.5

/**/behavior_server:
  ros__parameters:
    behavior_plugins: [spin, backup, wait]
    spin:
      plugin: nav2_behaviors::Spin
    backup:
      plugin: nav2_behaviors::BackUp
    wait:
      plugin: nav2_behaviors::Wait
    transform_tolerance: 0.5

/**/velocity_smoother:
  ros__parameters:
    smoothing_frequency: 20.0
    max_velocity: [0.5, 0.0, 1.5]
    min_velocity: [-0.2, 0.0, -1.5]
    max_accel: [1.5, 0.0, 3.2]
    max_decel: [-1.5, 0.0, -3.2]
    velocity_timeout: 0.5

/**/global_costmap:
  ros__parameters:
    global_frame: map
    robot_base_frame: base_link
    robot_radius: 0.22  # whynot: the body and 4 cm, as whynot's own robot_radius
    resolution: 0.05
    update_frequency: 2.0  # whynot
    publish_frequency: 0.5
    always_send_full_costmap: true  # whynot
    transform_tolerance: 0.5
    track_unknown_space: true  # whynot
    lethal_cost_threshold: 55  # whynot
    plugins: [static_layer, obstacle_layer, keepout_layer, inflation_layer]  # not under filters, which are not inflated
    static_layer:
      plugin: nav2_costmap_2d::StaticLayer
      map_topic: /whynot/map  # whynot
      map_subscribe_transient_local: true
    obstacle_layer:
      plugin: nav2_costmap_2d::ObstacleLayer
      observation_sources: scan
      scan:
        topic: /scan
        data_type: LaserScan
        marking: true
        clearing: true
        inf_is_valid: false  # whynot: many drivers report a failed return as +inf, which would clear through walls
        max_obstacle_height: 2.0
        raytrace_max_range: 3.0
        obstacle_max_range: 2.5
    keepout_layer:  # whynot
      plugin: nav2_costmap_2d::KeepoutFilter
      filter_info_topic: /whynot/keepout_info
    inflation_layer:
      plugin: nav2_costmap_2d::InflationLayer
      cost_scaling_factor: 3.0
      inflation_radius: 0.7

/**/local_costmap:
  ros__parameters:
    global_frame: odom
    robot_base_frame: base_link
    robot_radius: 0.18  # whynot: the robot's body. Paths need more, or the controller jams in a gap that barely fits
    footprint_padding: 0.0
    resolution: 0.025
    update_frequency: 5.0
    publish_frequency: 2.0
    transform_tolerance: 0.5
    rolling_window: true
    width: 3
    height: 3
    plugins: [obstacle_layer, keepout_layer, inflation_layer]
    obstacle_layer:
      plugin: nav2_costmap_2d::ObstacleLayer
      observation_sources: scan
      scan:
        topic: /scan
        data_type: LaserScan
        marking: true
        clearing: true
        inf_is_valid: false  # whynot
        max_obstacle_height: 2.0
        raytrace_max_range: 3.0
        obstacle_max_range: 2.5
    keepout_layer:  # whynot
      plugin: nav2_costmap_2d::KeepoutFilter
      filter_info_topic: /whynot/keepout_info
    inflation_layer:
      plugin: nav2_costmap_2d::InflationLayer
      cost_scaling_factor: 3.0
      inflation_radius: 0.7

# The parts of a Nav2 parameter file that use the occupancy node. Merge them into your own.
# docs/nav2.md explains each choice. Set robot_radius (or footprint) and the stop zone to your robot's.

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true  # a fixed costmap would resize itself to every grid
      width: 20
      height: 20
      resolution: 0.2       # the node's costmap.resolution
      update_frequency: 10.0
      publish_frequency: 2.0
      robot_radius: 0.5
      # MPPI and Regulated Pure Pursuit drive into unknown cells. With no cell value that means
      # "unknown", the grid's -1 (255) is over the lethal threshold, and blocks.
      track_unknown_space: true
      unknown_cost_value: 254
      lethal_cost_threshold: 100
      plugins: [occupancy_layer, occupancy_watchdog, inflation_layer]
      occupancy_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /occupancy/traversability  # not inflated: Nav2's planners query their own inflation
        map_subscribe_transient_local: true
      # A static layer never goes stale, so this layer does it when the node dies. Nav2 times only
      # sources that mark or clear; this one marks in an empty height band, so it changes no cell.
      occupancy_watchdog:
        plugin: nav2_costmap_2d::ObstacleLayer
        footprint_clearing_enabled: false
        observation_sources: heartbeat
        heartbeat:
          topic: /occupancy/obstacles
          data_type: PointCloud2
          expected_update_rate: 0.5  # seconds, despite its name
          marking: true
          clearing: false
          min_obstacle_height: 1.0
          max_obstacle_height: 0.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 1.5
        cost_scaling_factor: 3.0

# The global costmap stays yours: the planner may plan through what has not been seen yet.

# Humble's controller sends no stop while its costmap is stale. The smoother does, after this timeout.
velocity_smoother:
  ros__parameters:
    velocity_timeout: 0.3

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    source_timeout: 0.5  # from Jazzy on, an older cloud stops the robot
    polygons: [stop_zone]
    stop_zone:
      type: circle
      radius: 0.7
      action_type: stop
      min_points: 1  # a pole is a single cell
      max_points: 0  # the same, in Humble's words
    observation_sources: [occupancy]
    occupancy:
      type: pointcloud
      topic: /occupancy/obstacles
      # The node has judged heights already.
      min_height: -100.0
      max_height: 100.0

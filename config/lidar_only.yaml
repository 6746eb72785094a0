# A robot with one lidar and no cameras. docs/parameters.md lists every setting.
# A line that starts with "#-" is an example: delete those two characters to use it.

sensors:
  lidars: [/points]   # listing a lidar and no cameras leaves the cameras out
  odom_frame: odom
  base_frame: base_link
  # How high base_link is above the ground. Not needed if tf has a base_footprint.
  #-base_height: 0.15
  # Without tf: poses from odometry, and each sensor's "frame x y z roll pitch yaw" in base_link.
  #-odometry: /odom
  #-mountings: ["lidar 0.1 0 0.6 0 0 0"]

# The body, in metres from the point under base_link. Returns from inside it are dropped.
vehicle:
  front: 0.5
  rear: 0.5
  width: 0.7
  height: 0.8
  max_step: 0.08
  deceleration: 1.5

costmap:
  resolution: 0.1
  inflation_margin: 0.8
  sidewalk_cost: 0    # this robot belongs there

# The bundled weights are for streets and 0.4 m voxels. Indoors, or for finer voxels, use none.
model:
  weights: bundled    # or none, or a file
grid:
  range: 25.6
  #-voxel_size: 0.1
  #-floor: -0.5
  #-height: 2.0

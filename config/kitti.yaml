# KITTI odometry and SemanticKITTI: a 64-beam lidar and rectified cameras on an estate car, at 10 Hz.
#   ros2 launch fbocc_ros occ.launch.py source:=/data/kitti/sequences/08 config:=config/kitti.yaml
# A line that starts with "#-" is an example: delete those two characters to use it.

sensors:
  slop: 0.04      # the lidar triggers the cameras
  # For a bag whose base frame is the lidar's own:
  #-base_frame: velodyne
  #-base_height: 1.73

# The origin is on the ground under the lidar, about the middle of the car.
vehicle:
  front: 2.8
  rear: 2.0
  width: 2.0
  height: 2.0

# A second grid of 0.2 m voxels near the car, on ~/fine_voxels. The lidar is dense enough for it.
mapping:
  #-fine_range: 20.0
  #-fine_voxel_size: 0.2

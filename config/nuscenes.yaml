# nuScenes: six cameras and a 32-beam lidar on a small car, with key frames at 2 Hz.
#   ros2 launch fbocc_ros occ.launch.py source:=/data/nuscenes config:=config/nuscenes.yaml
# A line that starts with "#-" is an example: delete those two characters to use it.

sensors:
  # Topics are found by themselves. To use only some of those that `fbocc convert` writes:
  #-lidars: [/LIDAR_TOP/points]
  #-cameras: [/CAM_FRONT/image_raw/compressed, /CAM_BACK/image_raw/compressed]
  slop: 0.075     # a camera fires up to 50 ms before the lidar's stamp
  deadline: 0.15  # at 2 Hz there is time to wait for all six
  timeout: 1.5    # three key frames

mapping:
  timeout: 1.5

# The origin is under the rear axle.
vehicle:
  front: 3.4
  rear: 0.9
  width: 2.0
  height: 2.0     # with the lidar

# Occ3D's grid, which is also the default.
grid:
  range: 40.0
  voxel_size: 0.4
  floor: -1.0
  height: 6.4

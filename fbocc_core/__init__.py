"""Cameras and lidar to a 3D semantic occupancy grid and a costmap. No ROS needed."""

"""ROS 1 and ROS 2 bags. The containers are read here, since rosbags refuses any that was cut short."""

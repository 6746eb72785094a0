"""What the network is told of the lidar's points: by voxel, by column and by clump."""

"""Checking each camera against the lidar, by how well their edges line up."""

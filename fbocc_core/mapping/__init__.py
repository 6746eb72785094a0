"""What the lidars measured: ray casting, evidence, ground and costmap."""

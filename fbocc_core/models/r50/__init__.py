"""NVIDIA's published FB-OCC R50, for inference.

Its volumes are [batch, channel, y, z, x]: convolutions are slow when the last axis is the short one.
"""

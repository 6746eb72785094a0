"""Decoding and synchronising sensor data."""

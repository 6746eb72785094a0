"""Recordings, read as streams of frames."""

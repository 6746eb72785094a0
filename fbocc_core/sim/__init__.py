"""A procedural street simulator with exact labels."""

"""The networks, their inputs and their weights files."""

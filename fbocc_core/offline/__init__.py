"""Running the pipeline over a recording, and keeping what it gives."""

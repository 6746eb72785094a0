"""What a recording holds, what it lacks, and the config for it."""

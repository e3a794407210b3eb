"""All that knows of Slurm."""

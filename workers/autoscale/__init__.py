"""Starts workers through Slurm while tasks wait."""

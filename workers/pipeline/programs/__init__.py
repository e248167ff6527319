"""Whole programs: both commits are built in kept folders, and their runs take turns."""

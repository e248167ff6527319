"""Commits' files on disk."""

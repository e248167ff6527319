"""The REST endpoints of projects, tokens, jobs and workers."""

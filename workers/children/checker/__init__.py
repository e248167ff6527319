"""Runs a variant once, untimed, under its backend's own checker: what `--sanitize` does."""

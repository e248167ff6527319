"""Finds what differs between two sides, and how much of a change each difference can account for."""

"""Dispatching through kp, the Python package of Kompute."""

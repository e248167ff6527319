"""The line between the pipeline and its child processes: typed messages, as JSON."""

"""The typed JSON messages between the pipeline and its child processes."""

"""What runs on a worker host: backends, the measuring pipeline, the sandbox and the agent. Private."""

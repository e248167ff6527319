"""Reports and histories, arranged as the templates show them. No I/O."""

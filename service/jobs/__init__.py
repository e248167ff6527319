"""Jobs, from the request to the stored results."""

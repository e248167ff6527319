"""What every HTTP route has in common: bodies, paging, refusals and metrics."""

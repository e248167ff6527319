"""The `kernwatch` command. Private: use the commands, not these modules."""

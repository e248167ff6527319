"""Everything that is particular to GitLab."""

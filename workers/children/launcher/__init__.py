"""The child that builds a team's benchmark programs, runs them, and reads what they say."""

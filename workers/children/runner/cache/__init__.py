"""The build cache. It keeps what a build made under all that the build was seen to read."""

"""The child process that runs one commit's `bench.py`. Two commits' Python never meets in one interpreter."""

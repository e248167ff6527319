"""The worker process: it registers its devices, claims tasks, measures them and sends what it finds."""

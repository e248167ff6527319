"""Workers and replicas: who is there, and who holds which task."""

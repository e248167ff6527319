"""Background work that must happen whatever crashes, run by DBOS."""

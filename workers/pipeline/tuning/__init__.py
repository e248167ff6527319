"""Finding the best variant: a search with short timings, then a race of its leaders in fresh paired runs."""

"""The served pages, a module for each subject."""

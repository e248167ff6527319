"""Every REST route, one module for each subject. The logic is in that subject's folder."""

"""Where the time goes, and what the hardware counted meanwhile."""

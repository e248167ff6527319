"""Series across commits, their alerts, and bisection."""

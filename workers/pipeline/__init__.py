"""One benchmark, from its folder to its results. `measure` is the way in."""

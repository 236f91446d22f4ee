"""Jobs that a worker runs, which are refits and projections, and adopting a refit."""

"""`auto`: regimes for readings that stay, and a Gaussian mixture for samples that interleave."""

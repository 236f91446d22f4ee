"""Online and batch clustering: arrays in, arrays out."""

"""Refits: clustering a whole window at once. `refit.refit` runs any of `methods.METHODS`."""

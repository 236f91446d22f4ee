"""The default learner, which finds the scale, the threshold and the clusters by itself."""

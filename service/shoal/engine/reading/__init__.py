"""What is stored, made ready to show: samples, episodes, clusters, maps and tables."""

"""Every Redis key, script and stored format, and the managed server."""

"""Shoal: streaming online clustering as a service."""

"""A stream in memory: its settings, counters and model, and how it is loaded."""

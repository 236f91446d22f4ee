"""The way in to every stream: its write queue, and the pushes and settings that pass it."""

"""The processes behind `shoal serve`."""

"""Bytes to named columns, a file for each format. None of them says what a column means."""

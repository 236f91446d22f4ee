"""Critiques, and the samples that are most worth one."""

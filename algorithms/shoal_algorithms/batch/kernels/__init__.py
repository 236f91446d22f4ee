"""Exact EM, Ward and minimum spanning trees, on all cores and in memory linear in the rows."""

"""Learners that take one sample at a time, over one shared table of prototypes."""

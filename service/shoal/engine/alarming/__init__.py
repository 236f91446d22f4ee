"""Baselines and alarms, and telling the operator of them."""

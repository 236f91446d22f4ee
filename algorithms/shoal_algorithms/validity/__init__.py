"""Whether a partition is real: criteria, the choice of k, consensus and agreement.

SciPy and scikit-learn are imported where they are called, so that the API can validate a refit's
options and describe its report without loading them.
"""

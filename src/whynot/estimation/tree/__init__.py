"""An interpretable estimator: a decision tree over named features, with linear models in its leaves.

Start at `estimator`. It runs without torch, and `whynot.inspection.tree` fits it.
"""

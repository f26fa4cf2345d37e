"""Distills an estimator into an interpretable decision tree. Start with `training`."""

"""Trains estimators of any architecture, and the policy that decides when to ask. Start at `trainer`."""

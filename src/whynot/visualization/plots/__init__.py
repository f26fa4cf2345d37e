"""Matplotlib figures of evaluations and inspections. `figures` holds the helpers that the other modules share."""

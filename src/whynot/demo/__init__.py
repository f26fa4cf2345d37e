"""Scripted example trips for `whynot demo`. Start with trips.py."""

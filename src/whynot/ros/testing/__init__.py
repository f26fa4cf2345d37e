"""Runs the nodes (`launcher`) and calls them (`client`) from a script: the demo, a test or a benchmark."""

"""Driving Nav2, keeping it in bounds, and reading its masks; and a server with Nav2's interface."""

"""Failure analysis: clusters of bad trips (`modes`), the decisions that caused one (`sensitivity`), and their
probability (`rare_events`).
"""

"""The default architecture: a CNN over each subgoal's map crops and image, then attention between subgoals.

Start at `architecture`, which is its only entry point.
"""

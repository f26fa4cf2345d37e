"""Estimates each subgoal's success probability, success cost and exploration cost from an observation.

Start at `protocol`, which every estimator implements. `loading` finds one by name, and `inference` calls it and
validates its output. A trainable network is a subpackage that implements `architecture`, as `crop_transformer` does.
"""

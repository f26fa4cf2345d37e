"""Produces and stores labeled training data.

`collection` runs simulated trips and `hindsight_labeling` reads recorded ones. Both label with `oracle`, and write
the shards that `dataset` reads.
"""

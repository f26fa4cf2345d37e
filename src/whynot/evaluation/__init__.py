"""Runs planners on episodes and computes metrics from the results. Start at `evaluator.evaluate_episodes`."""

"""The estimator node, which estimates each subgoal's properties. Start with `node.EstimatorNode`."""

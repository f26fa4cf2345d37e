"""The explainer node, which answers why-not queries and publishes RViz markers. See `node.ExplainerNode`."""

"""The mapper node, which builds the map and extracts its subgoals. Start with `node.MapperNode`."""

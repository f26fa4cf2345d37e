"""The recorder node, which writes one recording for each trip. See `node.RecorderNode`."""

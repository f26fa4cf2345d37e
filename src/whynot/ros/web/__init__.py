"""The web node, which serves the live page. Start with node.py."""

"""What the nodes share: parameters, transforms, diagnostics, services, start-up and shutdown.

Start with `base_node`. The launch files import `parameter_names` and `parameter_sources`, so this file imports nothing.
"""

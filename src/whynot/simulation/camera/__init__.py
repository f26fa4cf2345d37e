"""The appearance of a world, and panoramas rendered in it. Start at `rendering.PanoramaRenderer`."""

"""A prior map: an inaccurate floor plan, which is evidence for the estimates and never drivable space."""

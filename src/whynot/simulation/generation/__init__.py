"""Procedural worlds: buildings (start at `buildings.generate_building`), mazes, and augmented real floor plans."""

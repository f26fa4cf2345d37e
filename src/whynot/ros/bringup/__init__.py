"""What the launch files import: their arguments, validation, and a simulation's isolation. Start with `arguments`."""

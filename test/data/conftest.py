from support.datasets import building_directory, maze_directory  # noqa: F401

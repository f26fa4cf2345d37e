"""Point the ROS wheels' CMake files at this Python's headers; as published, they have their build machine's paths."""

import re
import sys
import sysconfig
from pathlib import Path

import numpy

INCLUDE_DIRECTORIES = f'"{sysconfig.get_path("include")};{numpy.get_include()}"'

for path in Path(sys.prefix, "share").glob("*/cmake/*.cmake"):
    text, match_count = re.subn(
        r'"[^";\n]*/include/python3[^";\n]*;[^";\n]*/numpy/[^";\n]*"', INCLUDE_DIRECTORIES, path.read_text()
    )
    if match_count:
        path.write_text(text)

Path(sys.prefix, "local_setup.sh").touch()  # colcon warns about an ament prefix that has none

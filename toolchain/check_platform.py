"""Print why the private ROS cannot be built with this Python on this machine, or nothing if it can."""

import platform
import shutil
import sys
import sysconfig
from pathlib import Path

if (sys.platform, platform.machine()) != ("linux", "x86_64"):
    print(f"its wheels are for x86_64 Linux, and this is {platform.machine()} {platform.system()}")
elif not (3, 12) <= sys.version_info[:2] <= (3, 14):
    print(f"its wheels are for Python 3.12 to 3.14, and this is {platform.python_version()}")
elif not shutil.which("c++") or not Path(sysconfig.get_path("include"), "Python.h").exists():
    print("its messages need a C++ compiler and the Python headers (apt install g++ python3-dev)")
elif not str(Path.cwd()).isascii():
    print("its message generator needs a path in plain ASCII, and this directory's is not")

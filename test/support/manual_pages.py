"""Lists the manual's pages, and extracts their examples."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(path for pattern in ("*.md", "docs/*.md", "models/*.md") for path in ROOT.glob(pattern))
NODE_COMMAND_PREFIXES = ("ros2 service call ", "ros2 action send_goal ", "ros2 topic echo ", "whynot doctor")


def get_page_name(page):
    return str(page.relative_to(ROOT))


def find_code_blocks(page):
    """Return (language, text) for each shell or Python example, in order."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def split_commands(block):
    """Return the commands of a shell example, without wrappers such as `toolchain/run`."""
    lines = block.replace("\\\n", "").splitlines()
    return [line.removeprefix("toolchain/run ").removeprefix("time ") for line in lines]


def find_commands(page, prefix=""):
    blocks = [block for language, block in find_code_blocks(page) if language == "sh"]
    return [command for block in blocks for command in split_commands(block) if command.startswith(prefix)]


def split_shell_words(command):
    """Return the arguments that bash would expand `command` to, in the working directory."""
    return subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")[:-1]

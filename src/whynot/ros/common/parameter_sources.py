"""Reads parameter files and `--ros-args` as rcl does, but keeps the repeated keys and unmatched sections that it drops.

The launch files import this under ROS's own Python, so it needs no library but PyYAML.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from whynot.errors import FileAccessError, FileFormatError

COMMAND_LINE = "the command line"

_PARAMETERS_KEY = "ros__parameters"
_WILDCARDS = {"*": r"/\w+", "**": r"(/\w+)*"}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # rcl uses libyaml, which accepts more, such as tabs.


class Assignment(NamedTuple):
    name: str
    value: str  # As written.
    location: str  # For error messages.


class Section(NamedTuple):
    """The parameters under one `ros__parameters` key, or of one `-p` option."""

    pattern: str  # A node's name, perhaps with a namespace and wildcards.
    assignments: list[Assignment]
    source: str  # A file's path, or COMMAND_LINE.

    @property
    def tokens(self) -> list[str]:
        return self.pattern.removeprefix("/").split("/")

    @property
    def specificity(self) -> tuple[int, int]:
        wildcard_count = sum(token in _WILDCARDS for token in self.tokens)
        return len(self.tokens) - wildcard_count, -wildcard_count

    @property
    def node_name(self) -> str | None:
        """The pattern's last token, or None if that is a wildcard."""
        return None if self.tokens[-1] in _WILDCARDS else self.tokens[-1]

    def matches(self, namespace: str, node_name: str) -> bool:
        expression = "".join(_WILDCARDS.get(token) or re.escape(f"/{token}") for token in self.tokens)
        return re.fullmatch(expression, f"/{namespace.strip('/')}/{node_name}".replace("//", "/")) is not None


def read_parameter_file(path: Path) -> list[Section]:
    """Return the file's sections, in order."""
    try:
        if not (content := path.read_bytes()).strip():  # A failed write may have lost the robot's limits.
            raise FileFormatError(f"the parameter file {path} is empty")
        documents = list(yaml.compose_all(content, _LOADER))
        return [section for document in documents for section in _find_sections(document, "", str(path))]
    except OSError as error:
        raise FileAccessError(f"cannot read the parameter file {path}: {error}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise FileFormatError(f"cannot read the parameter file {path}: {error}") from error


def select_effective_values(sections: Sequence[Section], namespace: str, node_name: str) -> dict[str, str]:
    """Return the values that rcl gives to one node: it applies the matching patterns in order of first appearance."""
    matching_sections = [section for section in sections if section.matches(namespace, node_name)]
    patterns = [section.pattern for section in matching_sections]
    matching_sections.sort(key=lambda section: patterns.index(section.pattern))
    return {name: value for section in matching_sections for name, value, _ in section.assignments}


def read_command_line(argv: Sequence[str]) -> list[Section]:
    """Return the sections of every `--params-file` and `-p` option in `argv`, in order."""
    sections = []
    ros_arguments, _ = split_arguments(argv)
    for option, argument in zip(["", *ros_arguments], ros_arguments, strict=False):
        if option == "--params-file":
            sections += read_parameter_file(Path(argument))
        elif option in ("-p", "--param"):
            target, _, value = argument.partition(":=")
            pattern, _, name = target.rpartition(":")
            sections.append(Section(pattern or "/**", [Assignment(name, value, COMMAND_LINE)], COMMAND_LINE))
    return sections


def read_remapped_names(argv: Sequence[str]) -> list[str]:
    """Return the left side of each remap rule, without any node name."""
    ros_arguments, _ = split_arguments(argv)
    return [
        argument.partition(":=")[0].rpartition(":")[2]
        for option, argument in zip(["", *ros_arguments], ros_arguments, strict=False)
        if option in ("-r", "--remap")
    ]


def split_arguments(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the arguments between each `--ros-args` and `--`, and the others. The program's name is in neither."""
    ros_arguments: list[str] = []
    other_arguments: list[str] = []
    destination = other_arguments
    for argument in argv[1:]:
        if argument in ("--ros-args", "--"):
            destination = other_arguments if argument == "--" else ros_arguments
        else:
            destination.append(argument)
    return ros_arguments, other_arguments


def _find_sections(node: yaml.Node, pattern: str, source: str) -> Iterator[Section]:
    for key, child in node.value if isinstance(node, yaml.MappingNode) else ():
        name = str(key.value)
        if name.startswith(_PARAMETERS_KEY):  # rcl compares only this prefix.
            yield Section(pattern, list(_find_assignments(child, "", source)), source)
        else:
            yield from _find_sections(child, f"{pattern.removesuffix('/')}/{name}" if pattern else name, source)


def _find_assignments(node: yaml.Node, prefix: str, source: str) -> Iterator[Assignment]:
    for key, child in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(child, yaml.MappingNode) and child.value:
            yield from _find_assignments(child, f"{prefix}{key.value}.", source)
        else:
            value = child.value if isinstance(child, yaml.ScalarNode) else str([item.value for item in child.value])
            yield Assignment(f"{prefix}{key.value}", value, f"{source}:{key.start_mark.line + 1}")

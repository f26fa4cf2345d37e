"""Rejects parameters that are meant for whynot and that ROS would silently drop, such as a misspelled boundary.

Every node validates the sections of all whynot nodes in its namespace, so the planner does not start if one of its
safety parameters was put under a node that is not running. Other programs' sections are left alone.
"""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence

from whynot.config import Settings
from whynot.errors import ConfigError
from whynot.io import suggest_key
from whynot.io.flat_config import list_config_fields
from whynot.ros.common.parameter_names import (
    BUILT_IN_PARAMETER_PREFIXES,
    DISTINCTIVE_PARAMETERS,
    MISSPELLING_SIMILARITY,
    NODE_PREFIX,
    RENAMED_PARAMETERS,
)
from whynot.ros.common.parameter_sources import (
    COMMAND_LINE,
    Assignment,
    Section,
    read_command_line,
    read_remapped_names,
)

_PLANNER = f"{NODE_PREFIX}planner"
# Below MISSPELLING_SIMILARITY, because a lost planner parameter can move the robot.
_PLANNER_PARAMETER_SIMILARITY = 0.75


class ParameterValidator:
    """Each method raises ConfigError with the location of the first parameter that would be lost.

    Args:
        parameter_names: The parameters of each node, by its default name.
        default_name: The default name of the validating node.
        node_name: Its name after remapping.
        namespace: Its namespace, which the other nodes are assumed to share.
    """

    def __init__(
        self, parameter_names: Mapping[str, Collection[str]], default_name: str, node_name: str, namespace: str
    ) -> None:
        self._parameter_names, self._default_name, self._namespace = parameter_names, default_name, namespace
        self._node_names = {name: name for name in parameter_names} | {default_name: node_name}
        self._all_names = {name for names in parameter_names.values() for name in names}
        common_names = set.intersection(*map(set, parameter_names.values()))
        self._planner_names = set(parameter_names[_PLANNER]) - common_names

    def validate_command_line(self, argv: Sequence[str]) -> None:
        """Validate every `-p` option and parameter file in `argv`."""
        for name in read_remapped_names(argv):
            if name in self._all_names or name in RENAMED_PARAMETERS:
                raise ConfigError(f"'{name}:=' would be taken for a topic remapping; write '-p {name}:='")
        self.validate_sections(read_command_line(argv))

    def validate_sections(self, sections: list[Section]) -> None:
        """Validate the sections of one or more sources, given in command-line order."""
        for section in sections:
            siblings = [other for other in sections if other.source == section.source]
            if self._find_receivers(section):
                self._validate_names(section, siblings)
            else:
                self._validate_unmatched(section, siblings)
        for node_name in self._node_names.values():
            _validate_precedence([section for section in sections if section.matches(self._namespace, node_name)])

    def validate_foreign_name(self, name: str, location: str) -> None:
        """Accept a parameter that may be another program's, unless it resembles one of whynot's."""
        if name in self._all_names:
            return
        _reject_renamed(name, location)
        for token in name.split("."):
            hint = suggest_key(token, self._planner_names, _PLANNER_PARAMETER_SIMILARITY)
            if hint := hint or suggest_key(token, self._all_names, MISSPELLING_SIMILARITY):
                raise ConfigError(
                    f"{location}: unknown parameter '{name}'{hint}. If it is another program's, move it to "
                    "that node's section"
                )

    def _find_receivers(self, section: Section) -> list[str]:
        """Return the default names of the whynot nodes that read `section`."""
        candidates = [self._default_name] if section.source == COMMAND_LINE else self._node_names
        return [name for name in candidates if section.matches(self._namespace, self._node_names[name])]

    def _validate_names(self, section: Section, siblings: list[Section]) -> None:
        known_names = {name for node in self._find_receivers(section) for name in self._parameter_names[node]}
        whynot_names = {None, *self._node_names, *self._node_names.values()}
        is_shared = section.node_name is None and any(other.node_name not in whynot_names for other in siblings)
        for name, _, location in _select_assignments(section):
            if name in known_names:
                continue
            if owners := self._format_owners(name):
                raise ConfigError(f"{location}: '{name}' is a parameter of {owners}, and would be ignored here")
            _reject_renamed(name, location)
            if not is_shared:
                hint = suggest_key(name, known_names) or suggest_key(name.rpartition(".")[2], self._all_names)
                raise ConfigError(f"{location}: unknown parameter '{name}'{hint}")
            self.validate_foreign_name(name, location)

    def _validate_unmatched(self, section: Section, siblings: list[Section]) -> None:
        names = [assignment.name for assignment in _select_assignments(section)]
        if not names:
            return
        if section.node_name in self._node_names:
            intended_node = section.node_name
        elif not (intended_node := self._guess_intended_node(section, names) or ""):
            return
        if section.node_name in (None, self._node_names[intended_node]) and self._is_fleet_file(
            section, siblings, intended_node
        ):
            return
        node_name = self._node_names[intended_node]
        raise ConfigError(
            f"{section.source}: no whynot node in the namespace '{self._namespace}' reads the section "
            f"'{section.pattern}', so '{names[0]}' would be ignored; write '/**/{node_name}'. A file for several "
            f"robots needs a section '{self._namespace.rstrip('/')}/{node_name}' for this one"
        )

    def _guess_intended_node(self, section: Section, names: list[str]) -> str | None:
        """Return the whynot node that a section under another name is meant for, or None if it is another program's."""
        section_name = (section.node_name or "").lower()
        if similar_nodes := difflib.get_close_matches(section_name, self._parameter_names, 1, MISSPELLING_SIMILARITY):
            return similar_nodes[0]
        # An old name, such as retries, is too common to identify a node unless the section's name points to it too.
        current_names = [RENAMED_PARAMETERS.get(name, name) for name in names]
        parameter_names = self._parameter_names.get(NODE_PREFIX + section_name, ())
        if any(suggest_key(name, parameter_names, _PLANNER_PARAMETER_SIMILARITY) for name in current_names):
            return NODE_PREFIX + section_name
        if self._default_name != _PLANNER:  # Only the planner knows whether it was renamed to the section's name.
            return None
        planner_names = [name for name in names if name in self._planner_names]
        # Nav2's costmaps also have the robot's shape, and other programs may have any one name, such as sensor_timeout.
        shape_names = list_config_fields(Settings).keys()
        is_majority = 2 * len(planner_names) > len(names)
        has_mostly_planner_names = is_majority and set(planner_names) - shape_names
        mentions_whynot = "whynot" in section_name and self._planner_names.intersection(current_names)
        return _PLANNER if has_mostly_planner_names or mentions_whynot or DISTINCTIVE_PARAMETERS & set(names) else None

    def _is_fleet_file(self, section: Section, siblings: list[Section], node: str) -> bool:
        """Return True if the file also addresses this robot by its namespace, so that `section` is another robot's."""
        if len(section.tokens) == 1 and not section.pattern.startswith("/"):  # The namespace was forgotten.
            return False
        other_namespace = "/_other" * max(len(self._namespace.strip("/").split("/")), 1)
        # Another robot's planner section may be a typo that holds this robot's limits, unless it has its own.
        node_names = [self._node_names[node]] if node == _PLANNER else self._node_names.values()
        return any(
            other.matches(self._namespace, name) and not other.matches(other_namespace, name)
            for other in siblings
            for name in node_names
        )

    def _format_owners(self, parameter_name: str) -> str:
        return " and ".join(node for node, names in self._parameter_names.items() if parameter_name in names)


def _reject_renamed(name: str, location: str) -> None:
    if name in RENAMED_PARAMETERS:
        raise ConfigError(
            f"{location}: the parameter '{name}' was renamed to '{RENAMED_PARAMETERS[name]}'. If it is another "
            "program's, move it to that node's section"
        )


def _select_assignments(section: Section) -> Iterable[Assignment]:
    return (
        assignment for assignment in section.assignments if not assignment.name.startswith(BUILT_IN_PARAMETER_PREFIXES)
    )


def _validate_precedence(sections: list[Section]) -> None:
    """Require that the value which one node receives is from the last source's most specific section.

    rcl instead merges the sections that have the same pattern, and applies the patterns in order of first appearance.
    """
    patterns = [section.pattern for section in sections]
    entries_by_name: dict[str, list[tuple[Section, Assignment]]] = {}
    for section in sections:
        for assignment in _select_assignments(section):
            entries_by_name.setdefault(assignment.name, []).append((section, assignment))
    for name, entries in entries_by_name.items():
        _, effective = max(reversed(entries), key=lambda entry: patterns.index(entry[0].pattern))
        last_entries = [entry for entry in entries if entry[0].source == entries[-1][0].source]
        specificity = max(section.specificity for section, _ in last_entries)
        conflicts = [
            (assignment, effective) for section, assignment in last_entries if section.specificity == specificity
        ]
        conflicts += [
            (assignment, other)
            for section, assignment in entries
            for other_section, other in entries
            if (section.source, section.pattern) == (other_section.source, other_section.pattern)
        ]
        for lost, applied in conflicts:
            if lost.value != applied.value:
                raise ConfigError(
                    f"'{name}' is given twice, as {lost.value!r:.60} ({lost.location}) and as {applied.value!r:.60} "
                    f"({applied.location}); remove one, or put the section with more wildcards first"
                )

"""Builds Typer apps whose `--help` groups commands under headings and shows flags and defaults correctly."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from typer import Typer
from typer.core import TyperCommand, TyperGroup


class _FlagMetavarMixin:
    """Removes the metavar of flags. Typer would show `--noisy <bool>`, as if the flag took a value."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Command(_FlagMetavarMixin, TyperCommand):
    def format_help(self, context: Any, formatter: Any) -> None:
        """Show the value of each `default_factory`, where Typer would show "(dynamic)"."""
        for parameter in self.params:
            if callable(parameter.default):
                parameter.default = parameter.default()
        super().format_help(context, formatter)


class _Group(_FlagMetavarMixin, TyperGroup):
    pass


def build_app(summary: str, commands_by_heading: Mapping[str, Sequence[Callable[..., None]]]) -> Typer:
    app = Typer(cls=_Group, help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    for heading, commands in commands_by_heading.items():
        for command in commands:
            app.command(cls=_Command, rich_help_panel=heading)(command)
    return app

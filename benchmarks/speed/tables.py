"""Formats measurements as a Markdown table."""

from collections.abc import Sequence

from benchmarks.speed.timing import Measurement

_HEADERS = "Work", "Measured", "That is", "At most", "Authors' code"


def format_table(measurements: Sequence[Measurement], reference_s: float) -> str:
    """Format a table without its empty columns, padded so that it is also aligned in a terminal."""
    rows = [_format_row(measurement, reference_s) for measurement in measurements]
    columns = [column for column in zip(_HEADERS, *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    header, *body = (map(str.ljust, row, widths) for row in zip(*columns, strict=True))
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["-" * width for width in widths], *body))


def _format_row(measurement: Measurement, reference_s: float) -> tuple[str, ...]:
    value, unit, target, converted = measurement.value, measurement.unit, measurement.target, ""
    if unit == "Y":
        converted = f"{_format_number(value)} s" if value >= 1 else f"{_format_number(1000 * value)} ms"
        value /= reference_s
    elif unit == "s":
        converted = f"{_format_number(value / reference_s)} Y"
    target_text = "" if target is None else f"{target:,g} {unit}".strip() + ", **missed**" * bool(value > target)
    value_text, details = (
        f"{_format_number(value)} {unit}".strip(),
        "; ".join(filter(None, (converted, measurement.note))),
    )
    return measurement.label, value_text, details, target_text, measurement.original_result


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{3 if abs(value) >= 10 else 2}g}"

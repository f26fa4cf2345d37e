"""`whynot report`: renders a recorded trip as one HTML file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from whynot.cli.options import EvidenceEstimatorOption, OverwriteOption, PicturesOption, RecordingArgument
from whynot.cli.output import make_progress_bar, validate_output_path
from whynot.errors import FileAccessError
from whynot.terminal import print_text


def report(
    recording: RecordingArgument,
    output_path: Annotated[
        Path | None, Option("--out", help="HTML file to write.", show_default="beside the recording")
    ] = None,
    pictures: PicturesOption = False,
    evidence: Annotated[
        bool, Option("--evidence", help="Show with each explanation the saliency map of the deciding estimate.")
    ] = False,
    evidence_for: Annotated[
        int, Option(min=1, help="With --evidence, the number of top subgoals per decision that get a saliency map.")
    ] = 2,
    estimator: EvidenceEstimatorOption = "default",
    overwrite: OverwriteOption = False,
) -> None:
    """Make a page on which to replay a trip and ask about its subgoals. It is one file, and needs no network."""
    from whynot.io import FileKind
    from whynot.visualization.payload import ReportOptions
    from whynot.visualization.report import save_report

    if recording.is_dir():
        raise FileAccessError(f"{recording} is a directory; give one recording")
    output_path = output_path or recording.with_suffix(".html")
    validate_output_path(output_path, FileKind.REPORT, recording, may_exist=overwrite)
    options = ReportOptions(pictures=pictures, evidence=estimator if evidence else None, evidence_for=evidence_for)
    with make_progress_bar() as progress:
        task = progress.add_task("Answering", total=None, visible=False)

        def update_progress(completed: int, total: int) -> None:
            progress.update(task, completed=completed, total=total, visible=True)

        save_report(recording, output_path, options, on_progress=update_progress)
    print_text(f"Saved the report ({output_path.stat().st_size / 1e6:.1f} MB): {output_path}")

"""`whynot why-not`: explains any decision of a recorded trip, or of a running robot."""

import json
import shutil
import sys
import textwrap
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from whynot.cli.decisions import read_decisions, select_default_decision_id
from whynot.cli.options import EvidenceEstimatorOption, OverwriteOption, PicturesOption
from whynot.cli.output import print_table, save_inspection_json, validate_figure_path
from whynot.errors import ConfigError, MissingDependencyError
from whynot.terminal import print_text

if TYPE_CHECKING:
    from whynot.explaining.explanation import Explanation
    from whynot.mapping.grid import Point
    from whynot.planning.decision import Decision

_MAX_LINE_LENGTH = 100


def why_not(
    recording: Annotated[
        Path | None,
        Argument(help="Recording of a trip (.trip), or one decision (.json). Omit it with --live.", show_default=False),
    ] = None,
    subgoal: Annotated[int | None, Argument(help="Subgoal id.", show_default="list the valid ids")] = None,
    decision_id: Annotated[
        int | None, Option("--decision", help="Decision id.", show_default="the last with the subgoal as a candidate")
    ] = None,
    position: Annotated[
        tuple[float, float] | None,
        Option("--place", metavar="X Y", help="Ask about a map position, by default in the last decision."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the explanation's fields as JSON.")] = False,
    figure_path: Annotated[
        Path | None, Option("--evidence", help="PNG, SVG or PDF file for the saliency map of the deciding estimate.")
    ] = None,
    estimator: EvidenceEstimatorOption = "default",
    pictures: PicturesOption = False,
    overwrite: OverwriteOption = False,
    live: Annotated[
        bool, Option("--live", help="Ask the running robot, by default about its latest decision.")
    ] = False,
    namespace: Annotated[str, Option(help="With --live, the robot's ROS namespace.", show_default=False)] = "",
) -> None:
    """Ask why the robot did not head for a subgoal or a position."""
    from whynot.explaining import explanation as explainer
    from whynot.explaining.history import find_decision

    if live:
        if subgoal is not None or (recording and not str(recording).isdecimal()):
            raise ConfigError(f"--live takes a subgoal id and no recording, got {str(recording)!r}")
        subgoal = int(str(recording)) if recording else None  # The first argument.
    if subgoal is not None and position is not None:
        raise ConfigError("give a subgoal or --place, not both")
    if live:
        if figure_path:
            raise ConfigError("--evidence requires a recording, so it cannot go with --live")
        _query_running_robot(namespace, subgoal, position, decision_id, as_json=as_json)
        return
    if recording is None or namespace:
        raise ConfigError("give a recording, or --live to ask a running robot; --namespace requires --live")
    if figure_path:
        if subgoal is None and position is None:
            raise ConfigError("--evidence requires a subgoal or --place")
        if recording.suffix.lower() == ".json":
            raise ConfigError(f"--evidence requires a recording, got {recording}: a decision has no map or panorama")
        validate_figure_path(figure_path, overwrite, estimator)
    decisions = read_decisions(recording, require_map=bool(figure_path) and decision_id is None)
    if decision_id is None and subgoal is not None:
        decision_id = select_default_decision_id(decisions, subgoal)
    decision, explanation = find_decision(decisions, decision_id), None
    if subgoal is not None:
        explanation = explainer.why_not(decision, subgoal)
    elif position is not None:
        explanation = explainer.why_not_there(decision, position)
    if explanation:
        saliency_fields = None
        if figure_path:
            saliency_fields = _save_saliency(figure_path, recording, explanation, estimator, include_panorama=pictures)
        _print_explanation(explanation, saliency_fields, as_json=as_json)
    elif as_json:
        print_text(json.dumps(decision.to_dict(), indent=1))
    elif decision_id is not None or len(decisions) == 1:
        _print_subgoal_table(decision)
    else:
        _print_decision_table(decisions)


def _query_running_robot(
    namespace: str, subgoal_id: int | None, position: "Point | None", decision_id: int | None, *, as_json: bool
) -> None:
    try:
        from whynot.ros.live_query import fetch_answer, fetch_decision
    except ImportError as error:
        raise MissingDependencyError(
            f"--live requires ROS 2; source the workspace in which whynot_nav is built ({error})"
        ) from error

    if subgoal_id is None and position is None:
        decision = fetch_decision(namespace, decision_id)
        if as_json:
            print_text(json.dumps(decision.to_dict(), indent=1))
        else:
            _print_subgoal_table(decision)
        return
    answer = fetch_answer(namespace, subgoal_id, position, decision_id)
    if as_json:
        print_text(json.dumps(answer, indent=1))
    else:
        _print_answer(answer["summary"], answer["text"], answer["decision"])


def _print_answer(summary: str, text: str, decision_id: int) -> None:
    """Print the summary and then the text. Lines are wrapped at words only for a terminal."""
    paragraphs = [summary, f"Decision {decision_id}: {text}"]
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, _MAX_LINE_LENGTH)
        paragraphs = [textwrap.fill(paragraph, width) for paragraph in paragraphs]
    print_text(*paragraphs, sep="\n\n")


def _save_saliency(
    figure_path: Path, recording_path: Path, explanation: "Explanation", estimator: str, *, include_panorama: bool
) -> dict[str, str]:
    """Save the saliency map of the deciding estimate, if there is one. Return the JSON output's `evidence` entry."""
    from whynot.inspection.attribution_target import SaliencyUnavailableError, select_attribution_target

    try:
        target = select_attribution_target(explanation)
    except SaliencyUnavailableError as error:
        return {"text": f"{str(error).capitalize()}."}
    from whynot.inspection.saliency.scoring import evidence
    from whynot.inspection.scene import Scene
    from whynot.visualization.plots.attributions import save_attribution_plot

    attribution = evidence(Scene.recorded(recording_path, explanation.decision_id, estimator), target)
    data_path = figure_path.with_suffix(".json")
    save_attribution_plot(figure_path, [attribution], include_panorama=include_panorama)
    save_inspection_json(data_path, {"attributions": [attribution.to_dict()]})
    return {"text": attribution.text, "picture": str(figure_path), "data": str(data_path)}


def _print_explanation(explanation: "Explanation", saliency_fields: dict[str, str] | None, *, as_json: bool) -> None:
    if as_json:
        fields = explanation.to_dict() | ({"evidence": saliency_fields} if saliency_fields else {})
        print_text(json.dumps(fields, indent=1))
        return
    _print_answer(explanation.summary, explanation.text, explanation.decision_id)
    if saliency_fields:
        print_text(saliency_fields["text"])
        if figure_path := saliency_fields.get("picture"):
            print_text(f"The evidence is drawn in {figure_path}, and its numbers are in {saliency_fields['data']}")


def _print_decision_table(decisions: "list[Decision]") -> None:
    """Print one row for each run of consecutive decisions with the same target."""
    from whynot.explaining.explanation import runner_up

    rows = []
    for chosen_ids, group in groupby(decisions, lambda decision: decision.order[:1]):
        first, *rest = group
        id_range = f"{first.id} to {rest[-1].id}" if rest else str(first.id)
        target = f"Subgoal {chosen_ids[0]}" if chosen_ids else "the goal" if first.arrival else "nowhere"
        runner_up_id = runner_up(first)
        rows.append((id_range, target, "" if runner_up_id is None else f"Subgoal {runner_up_id}"))
    print_table("", ("Decisions", "Heading for", "Runner-up at first"), rows)
    print_text("Give a subgoal to ask about it, or --decision to list that decision's subgoals.")


def _print_subgoal_table(decision: "Decision") -> None:
    from whynot.explaining.relative_positions import compute_relative_positions
    from whynot.explaining.templates import format_percent

    positions = {position.subgoal: str(position) for position in compute_relative_positions(decision, decision.ids)}
    costs_m = decision.cost_if_first
    rows = [
        (
            str(subgoal.id),
            positions.get(subgoal.id, ""),
            format_percent(subgoal.p_success),
            f"{costs_m[subgoal.id]:.1f} m",
        )
        for subgoal in sorted(decision.subgoals, key=lambda subgoal: costs_m[subgoal.id])
    ]
    rows += [
        (str(subgoal.id), positions.get(subgoal.id, ""), "", subgoal.reason.value.replace("_", " "))
        for subgoal in decision.set_aside
    ]
    print_table("", ("Subgoal", "Where", "Likelihood", "Expected, if first"), rows)

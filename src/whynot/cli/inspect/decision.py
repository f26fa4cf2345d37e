"""`whynot inspect saliency`, `shapley`, `check` and `marks`: attributions for one decision."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from whynot.cli.decisions import select_decision
from whynot.cli.options import (
    DecisionsArgument,
    EstimatorOption,
    FigureOutputOption,
    OverwriteOption,
    PicturesOption,
    RecordingArgument,
    SeedOption,
    WhatIfOption,
)
from whynot.cli.output import (
    make_progress_bar,
    print_table,
    save_figure_data,
    save_inspection_json,
    validate_figure_path,
    validate_output_path,
)
from whynot.errors import ConfigError
from whynot.terminal import print_text

if TYPE_CHECKING:
    from whynot.estimation.protocol import Estimator

_METHOD_HELP = (
    "Saliency method: integrated_gradients, gradient, occlusion, sensitivity, surrogate, sarfa, q_change, q_vector"
    " or all. Repeatable."
)
_METRIC_HEADERS = {
    "auc": "AUC",
    "auc_onward": "Onward",
    "random_auc": "Random AUC",
    "random_auc_onward": "Random onward",
    "likeness": "Like random",
    "likeness_of_sizes": "Sizes alike",
    "deletion": "Top hidden",
    "random_deletion": "Any hidden",
}

SubgoalArgument = Annotated[int | None, Argument(help="Id of the subgoal to explain.", show_default="the chosen one")]
DecisionOption = Annotated[
    int | None,
    Option(
        help="Id of the decision to explain.",
        show_default="the last with the subgoal as a candidate, or the first with a choice",
    ),
]
PropertyOption = Annotated[str, Option(help="Estimate to explain: p_success, success_cost or exploration_cost.")]
MethodsOption = Annotated[list[str] | None, Option(help=_METHOD_HELP, show_default="all that the estimator supports")]
JsonOutputOption = Annotated[Path, Option(help="JSON file to write the metrics to.")]


def saliency(
    recording: RecordingArgument,
    subgoal: SubgoalArgument = None,
    decision: DecisionOption = None,
    property: PropertyOption = "p_success",
    method: Annotated[
        list[str] | None, Option(help=_METHOD_HELP, show_default="integrated_gradients, or else occlusion")
    ] = None,
    pixels: Annotated[
        int | None,
        Option(help="Side of a panorama patch, in pixels: 4, 8, 16, 32 or 64.", show_default="4 for gradients, or 16"),
    ] = None,
    estimator: EstimatorOption = "default",
    what_if: WhatIfOption = False,
    pictures: PicturesOption = False,
    out: FigureOutputOption = Path("saliency.png"),
    overwrite: OverwriteOption = False,
) -> None:
    """Plot a saliency map: the patches of the panorama and the map that an estimate or a choice depends on."""
    validate_figure_path(out, overwrite, estimator)
    from whynot.inspection.saliency.scoring import attribute
    from whynot.inspection.scene import Scene
    from whynot.visualization.plots.attributions import save_attribution_plot

    scene = Scene.recorded(recording, select_decision(recording, subgoal, decision).id, estimator, what_if=what_if)
    method_names = _expand_method_names(method, scene.estimator) if method else [None]
    attributions = [attribute(scene, subgoal, property, method=name, pixels=pixels) for name in method_names]
    print_text(f"Decision {scene.decision.id}: {attributions[0].text}")
    save_attribution_plot(out, attributions, include_panorama=pictures)
    save_figure_data(out, {"attributions": [attribution.to_dict() for attribution in attributions]})


def shapley(
    recording: DecisionsArgument,
    subgoal: Annotated[
        int | None, Argument(help="Id of the subgoal to compare with the chosen one.", show_default="the runner-up")
    ] = None,
    decision: DecisionOption = None,
    estimator: Annotated[
        str | None,
        Option(help="Recompute the decision's estimates with this estimator.", show_default="the recorded estimates"),
    ] = None,
    out: FigureOutputOption = Path("shapley.png"),
    overwrite: OverwriteOption = False,
) -> None:
    """Plot the Shapley value of each input of a decision, for the cost difference between two subgoals."""
    validate_figure_path(out, overwrite, recording, estimator)
    from whynot.inspection import shapley_values
    from whynot.inspection.scene import Scene
    from whynot.visualization.plots.attributions import save_shapley_plot

    selected_decision = select_decision(recording, subgoal, decision)
    if estimator:
        selected_decision = Scene.recorded(recording, selected_decision.id, estimator, what_if=True).replan()
    result = shapley_values.shapley(selected_decision, subgoal)
    rows = [(label, f"{value_m:+.1f} m") for label, value_m in result.largest()]
    estimator_note = f", as {estimator} would judge it" if estimator else ""
    title = f"Decision {result.decision_id}{estimator_note}: {result.text}"
    print_table(title, ("Number", f"For Subgoal {result.chosen_id}"), rows)
    save_shapley_plot(out, result)
    save_figure_data(out, result.to_dict())


def check(
    recording: RecordingArgument,
    subgoal: SubgoalArgument = None,
    decision: DecisionOption = None,
    property: PropertyOption = "p_success",
    method: MethodsOption = None,
    estimator: EstimatorOption = "default",
    what_if: WhatIfOption = False,
    out: JsonOutputOption = Path("check.json"),
    overwrite: OverwriteOption = False,
) -> None:
    """Run sanity checks of the saliency methods on one decision: weight randomization, and deletion."""
    from whynot.io import FileKind

    validate_output_path(out, FileKind.INSPECTION, recording, estimator, may_exist=overwrite)
    from whynot.inspection.saliency import sanity_checks
    from whynot.inspection.saliency.scoring import attribute
    from whynot.inspection.scene import Scene

    scene = Scene.recorded(recording, select_decision(recording, subgoal, decision).id, estimator, what_if=what_if)
    with make_progress_bar() as progress:
        metrics = {
            name: sanity_checks.check(attribute(scene, subgoal, property, method=name)).to_dict()
            for name in progress.track(_expand_method_names(method, scene.estimator), description="Checking")
        }
    if len(scene.decision.subgoals) > 1 and subgoal in (None, *scene.decision.order):
        metrics["shapley"] = sanity_checks.check_shapley(scene, subgoal).to_dict()
    _print_metrics(f"Decision {scene.decision.id}, estimator {scene.revision}", metrics)
    save_inspection_json(out, {"decision": scene.decision.id, "estimator": scene.revision, "methods": metrics})
    print_text(f"The numbers are in {out}")


def marks(
    mazes: Annotated[int, Option(min=1, help="Number of mazes. One decision is sampled from each.")] = 20,
    method: MethodsOption = None,
    estimator: EstimatorOption = "maze",
    seed: SeedOption = 0,
    out: JsonOutputOption = Path("marks.json"),
    overwrite: OverwriteOption = False,
) -> None:
    """Benchmark how well each saliency method localizes the green floor marks in mazes, and run its sanity checks."""
    from whynot.io import FileKind

    validate_output_path(out, FileKind.INSPECTION, estimator, may_exist=overwrite)
    from whynot.estimation.loading import load_estimator
    from whynot.estimation.protocol import get_revision
    from whynot.inspection.saliency.localization_benchmark import (
        average_metrics,
        evaluate_methods,
        sample_labeled_decision,
    )
    from whynot.simulation.traversability import draw_episodes

    loaded_estimator = load_estimator(estimator)
    method_names = _expand_method_names(method, loaded_estimator)
    episodes = draw_episodes(generator="maze", count=mazes, seed=seed)
    with make_progress_bar() as progress:
        metrics_by_maze = {
            episode.map: evaluate_methods(labeled, method_names)
            for episode in progress.track(episodes, mazes, description="Measuring")
            if (labeled := sample_labeled_decision(episode, loaded_estimator))
        }
    if not metrics_by_maze:
        raise ConfigError(f"--mazes {mazes} gave no decision with 2 candidates and a visible mark; increase it")
    revision, mean_metrics = get_revision(loaded_estimator, estimator), average_metrics(list(metrics_by_maze.values()))
    _print_metrics(f"Means over {len(metrics_by_maze)} of {mazes} mazes, estimator {revision}", mean_metrics)
    save_inspection_json(out, {"estimator": revision, "seed": seed, "methods": mean_metrics, "mazes": metrics_by_maze})
    print_text(f"The numbers are in {out}")


def _expand_method_names(requested_names: list[str] | None, estimator: "Estimator") -> list[str]:
    from whynot.inspection.saliency.methods import list_supported_methods

    return requested_names if requested_names and "all" not in requested_names else list_supported_methods(estimator)


def _print_metrics(title: str, metrics_by_method: Mapping[str, Mapping[str, float | None]]) -> None:
    keys = [key for key in _METRIC_HEADERS if any(row.get(key) is not None for row in metrics_by_method.values())]
    rows = [
        (method.replace("_", " "), *("" if row.get(key) is None else f"{row[key]:.3f}" for key in keys))
        for method, row in metrics_by_method.items()
    ]
    print_table(title, ("Method", *(_METRIC_HEADERS[key] for key in keys)), rows)
    print_text("A sound method moves the value more when its top patches are hidden than when any are.")
    print_text("Likelihoods move in log-odds; costs, and the row for Shapley values, in metres.")
    if "likeness" in keys:
        print_text("Its scores are also unlike those for a network with random weights: near 0, and not near 1.")
        print_text("Sizes without their signs stay alike for most methods, so trust the colours more than the outline.")
    else:
        print_text("The check against random weights is left out, since it needs one of whynot's networks.")

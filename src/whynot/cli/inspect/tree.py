"""`whynot inspect tree`, `fidelity` and `rules`: distilling an estimator into an interpretable tree."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from whynot.cli.decisions import MiddleDecisionOption, find_middle_decision_id
from whynot.cli.options import CameraOption, EstimatorOption, OverwriteOption
from whynot.cli.output import make_progress_bar, print_table, save_inspection_json, validate_output_path
from whynot.errors import ConfigError
from whynot.terminal import print_text

if TYPE_CHECKING:
    from whynot.estimation.tree.estimator import TreeEstimator
    from whynot.inspection.tree.rules import RuleTrace
    from whynot.inspection.tree.samples import DistillationSample

_TREE_HELP = "A tree file, as `whynot inspect tree` writes, or 'tree' for the shipped one."
_SOURCES_HELP = "recordings, directories of recordings, data sets, or .jsonl episodes for the estimator to drive."
_FIDELITY_ROW_FORMATS = {
    "Same choice, with no switch cost": "{0.agreement:.1%}",
    "Same choice, with the switch cost": "{0.agreement_with_switch_cost:.1%}",
    "Expected cost that its choice adds": "{0.regret_m:.2f} m",
    "Error in Q": "{0.q_error_m:.1f} m",
    "Error in p_success": "{0.p_success_error:.3f}",
    "Error in success_cost": "{0.success_cost_error_m:.1f} m",
    "Error in exploration_cost": "{0.exploration_cost_error_m:.1f} m",
}

MaxSamplesOption = Annotated[
    int | None, Option(min=1, help="Maximum number of decisions to take from each source.", show_default="all")
]
OptionalJsonOutputOption = Annotated[Path | None, Option(help="Also write the results to this JSON file.")]


def tree(
    sources: Annotated[list[Path] | None, Argument(help=f"Training data: {_SOURCES_HELP}", show_default=False)] = None,
    play: Annotated[
        Path | None, Option(help="Episodes for active play (on-policy training), which the growing tree drives.")
    ] = None,
    estimator: EstimatorOption = "default",
    leaves: Annotated[int, Option(min=1, max=256, help="Maximum number of leaves.")] = 16,
    terms: Annotated[
        int, Option(min=0, help="Maximum number of features in a leaf's p_success formula. Each cost gets half.")
    ] = 16,
    cart: Annotated[bool, Option("--cart", help="Fit scikit-learn's CART, with constant leaves, instead.")] = False,
    most: MaxSamplesOption = None,
    camera: CameraOption = "off",
    out: Annotated[Path, Option(help="Tree file to write (JSON). Its plot is written beside it.")] = Path("tree.json"),
    overwrite: OverwriteOption = False,
) -> None:
    """Distill an estimator into a Linear Model U-Tree, and plot it. Any `--estimator` option accepts the tree file."""
    from whynot.estimation.loading import load_estimator
    from whynot.estimation.protocol import get_revision
    from whynot.inspection.tree.importance import feature_influence
    from whynot.inspection.tree.training import MAX_PLAY_ROUNDS, fit_cart, fit_tree, play_tree
    from whynot.io import FileKind
    from whynot.simulation.episodes import read_episodes
    from whynot.simulation.robot import RobotConfig
    from whynot.visualization.plots.tree import save_tree_plot

    if not (sources or play):
        raise ConfigError("no training data; give recordings, data sets or episodes, or --play EPISODES")
    if cart and play:
        raise ConfigError(
            "--cart cannot be combined with --play, since CART is fitted offline; give episodes as a source"
        )
    if out.suffix.lower() != ".json":
        raise ConfigError(f"--out must be a JSON file, got {out}")
    figure_path = out.with_suffix(".png")
    validate_output_path(out, FileKind.TREE, estimator, may_exist=overwrite)
    validate_output_path(figure_path, FileKind.FIGURE, may_exist=overwrite)
    episodes = read_episodes(play) if play else []
    reference_revision = get_revision(load_estimator(estimator), estimator)
    samples = _collect_samples(sources or [], estimator, most, camera)
    if episodes:
        robot_config = RobotConfig(camera=camera == "on")
        trees = play_tree(episodes, estimator, samples, leaves=leaves, terms=terms, rig=robot_config)
        with make_progress_bar() as progress:
            round_count = min(MAX_PLAY_ROUNDS, len(episodes))
            *_, fitted_tree = progress.track(trees, total=round_count, description="Rounds of play")
    else:
        fitted_tree = fit_cart(samples, leaves=leaves) if cart else fit_tree(samples, leaves=leaves, terms=terms)
    importances, method_name = feature_influence(fitted_tree, samples), "CART" if cart else "Linear Model U-Tree"
    fitted_tree.training = {
        "method": method_name,
        "mimics": reference_revision,
        "decisions": len(samples),
        "trips_played": len(episodes),
        "sources": [str(path.resolve()) for path in [*(sources or ()), play] if path],
        "influence": {name: [round(fraction, 4) for fraction in fractions] for name, *fractions in importances},
    }
    fitted_tree.save(out)
    rule_count = len(fitted_tree.rules)
    title = f"A {rule_count}-rule {method_name}, from {len(samples):,} decisions of the model {reference_revision}"
    save_tree_plot(figure_path, fitted_tree, samples, importances, title)
    print_text(f"{title}.\nThe tree is {out}, and its picture is {figure_path}")


def fidelity(
    trees: Annotated[list[str], Argument(help=f"{_TREE_HELP} Give several to compare them.")],
    on: Annotated[list[Path], Option(help=f"Test data: {_SOURCES_HELP} Repeatable.")],
    estimator: EstimatorOption = "default",
    most: MaxSamplesOption = None,
    camera: CameraOption = "off",
    out: OptionalJsonOutputOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Measure how closely trees match an estimator, on held-out decisions."""
    from whynot.estimation.loading import find_model_file, load_estimator
    from whynot.estimation.protocol import get_revision
    from whynot.estimation.tree.estimator import TreeEstimator
    from whynot.inspection.tree.fidelity import tree_fidelity
    from whynot.io import FileKind

    if out:
        validate_output_path(out, FileKind.INSPECTION, estimator, *trees, may_exist=overwrite)
    loaded_trees = [TreeEstimator.load(find_model_file(name)) for name in trees]
    reference_revision = get_revision(load_estimator(estimator), estimator)
    fidelities = tree_fidelity(loaded_trees, _collect_samples(on, estimator, most, camera))
    rows = [["Leaves", *(str(len(loaded_tree.rules)) for loaded_tree in loaded_trees)]]
    rows += [[label, *map(template.format, fidelities)] for label, template in _FIDELITY_ROW_FORMATS.items()]
    title = f"Against the model {reference_revision}, on {fidelities[0].decisions:,} decisions with a choice"
    print_table(title, ["", *trees], rows)
    for name, loaded_tree in zip(trees, loaded_trees, strict=True):
        training_sources = loaded_tree.training.get("sources", [])
        if overlap := ", ".join(str(path) for path in on if str(path.resolve()) in training_sources):
            print_text(f"{name} was fitted to {overlap}, so these figures flatter it. Measure it on other trips.")
    if out:
        entries = [{"tree": name} | metrics._asdict() for name, metrics in zip(trees, fidelities, strict=True)]
        save_inspection_json(out, {"model": reference_revision, "trees": entries})


def rules(
    tree: Annotated[str, Argument(help=_TREE_HELP)],
    recording: Annotated[
        Path | None, Argument(help="Recording of a trip (.trip).", show_default="list every rule")
    ] = None,
    decision: MiddleDecisionOption = None,
    subgoal: Annotated[
        list[int] | None,
        Option(help="Id of a subgoal whose rule to show in full. Repeatable.", show_default="the tree's best two"),
    ] = None,
    out: OptionalJsonOutputOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Show the tree's rule and Q-value for each subgoal of a decision, or list all of its rules."""
    from whynot.estimation.loading import find_model_file
    from whynot.estimation.tree.estimator import TreeEstimator
    from whynot.inspection.decision_lookup import format_advice_note, get_candidate_index
    from whynot.inspection.scene import Scene
    from whynot.inspection.tree.rules import rules_behind
    from whynot.io import FileKind

    loaded_tree = TreeEstimator.load(find_model_file(tree))
    if not recording:
        if out or subgoal or decision is not None:
            raise ConfigError("--decision, --subgoal and --out require a recording")
        _print_rules(loaded_tree)
        return
    if out:
        validate_output_path(out, FileKind.INSPECTION, tree, recording, may_exist=overwrite)
    decision_id = find_middle_decision_id(recording) if decision is None else decision
    scene = Scene.recorded(recording, decision_id, loaded_tree, what_if=True)
    for subgoal_id in subgoal or ():
        get_candidate_index(scene.decision, subgoal_id)  # Raises UnknownSubgoalError.
    traces = rules_behind(loaded_tree, scene)
    rows = [
        (
            str(trace.subgoal),
            str(trace.rule),
            f"{trace.estimate.p_success:.0%}",
            f"{trace.estimate.success_cost:.1f} m",
            f"{trace.estimate.exploration_cost:.1f} m",
            f"{-trace.expected_cost:.1f}",
            f"{-trace.recorded_cost:.1f}",
        )
        for trace in traces
    ]
    title = (
        f"Decision {scene.decision.id}: the tree chooses Subgoal {traces[0].subgoal},"
        f" and the robot chose {scene.decision.order[0]}"
    )
    print_table(title, ("Subgoal", "Rule", "Likelihood", "Success", "Exploration", "Q", "Recorded Q"), rows)
    if advice_note := format_advice_note(scene.decision):
        print_text(f"{advice_note} So do both Q-values; the likelihoods are the tree's own.")
    for trace in [trace for trace in traces if trace.subgoal in subgoal] if subgoal else traces[:2]:
        _print_rule_trace(trace)
    if out:
        save_inspection_json(out, {"decision": scene.decision.id, "subgoals": [trace.to_dict() for trace in traces]})


def _collect_samples(
    sources: list[Path], estimator_name: str, max_per_source: int | None, camera: str
) -> "list[DistillationSample]":
    from whynot.inspection.tree.samples import gather_cases
    from whynot.simulation.robot import RobotConfig

    with make_progress_bar(disable=not sources) as progress:
        samples = gather_cases(sources, estimator_name, most=max_per_source, rig=RobotConfig(camera=camera == "on"))
        return list(progress.track(samples, description="Judging decisions"))


def _print_rules(tree: "TreeEstimator") -> None:
    from whynot.estimation.tree.estimator import CONSTANT_TERM
    from whynot.estimation.tree.features import FEATURE_DESCRIPTIONS
    from whynot.inspection.tree.rules import format_range

    used_features = set()
    output_names = "log-odds of success", "L(success_cost - unseen_distance)", "L(exploration_cost)"
    for number, ranges, leaf in tree.rules:
        conditions = " and ".join(f"{name} is {format_range(*bounds)}" for name, bounds in ranges.items())
        print_text(f"Rule {number}: " + (f"if {conditions}" if conditions else "always"))
        for output_name, formula in zip(output_names, leaf.formulas.values(), strict=True):
            terms = (f"{weight:+g}" + f" L({name})" * (name != CONSTANT_TERM) for name, weight in formula.items())
            print_text(f"  {output_name} = {' '.join(terms) or 0}")
            used_features |= {*ranges, *formula} - {CONSTANT_TERM}
    print_text(
        "\nL(x) is sign(x) ln(1 + |x|). The way on is the shortest conceivable one that stays out of known space."
    )
    print_text(*(f"  {name}: {FEATURE_DESCRIPTIONS[name]}" for name in sorted(used_features)), sep="\n")


def _print_rule_trace(trace: "RuleTrace") -> None:
    from whynot.estimation.tree.features import FEATURE_DESCRIPTIONS

    constant, *terms = trace.formulas["p_success"]
    rows = [
        (FEATURE_DESCRIPTIONS[feature], f"{value:.3g}", f"must be {range_text}", "")
        for feature, range_text, value in trace.conditions
    ]
    rows.append(("A typical subgoal under this rule has", "", "", f"{constant.contribution:+.2f}"))
    rows += [
        (FEATURE_DESCRIPTIONS[feature], f"{value:.3g}", f"typically {median:g}", f"{contribution:+.2f}")
        for feature, value, median, contribution in terms
    ]
    title = f"Subgoal {trace.subgoal} is {trace.estimate.p_success:.0%} likely, by rule {trace.rule}"
    print_table(title, ("Feature", "Value", "In this rule", "Log-odds"), rows)

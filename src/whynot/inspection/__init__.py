"""Interpretability and failure analysis: saliency, Shapley values, tree distillation, policy plots and failure modes.

Start with `scene`, the input of every method that explains a single decision.
"""

from whynot.lazy_exports import make_lazy_getattr

# Imported on first use, since most need torch, captum or scikit-learn.
_LAZY_EXPORTS = {
    # One decision.
    "Scene": "whynot.inspection.scene",
    "attribute": "whynot.inspection.saliency.scoring",
    "evidence": "whynot.inspection.saliency.scoring",
    "check": "whynot.inspection.saliency.sanity_checks",
    "check_shapley": "whynot.inspection.saliency.sanity_checks",
    "sarfa": "whynot.inspection.saliency.sarfa",
    "shapley": "whynot.inspection.shapley_values",
    # Tree distillation.
    "gather_cases": "whynot.inspection.tree.samples",
    "fit_tree": "whynot.inspection.tree.training",
    "fit_cart": "whynot.inspection.tree.training",
    "play_tree": "whynot.inspection.tree.training",
    "tree_fidelity": "whynot.inspection.tree.fidelity",
    "feature_influence": "whynot.inspection.tree.importance",
    "rules_behind": "whynot.inspection.tree.rules",
    # The whole policy.
    "roll_out": "whynot.inspection.policy.rollouts",
    "actions_by_region": "whynot.inspection.policy.rollouts",
    "choices_by_goal": "whynot.inspection.policy.goal_slice",
    # Failure analysis.
    "failure_modes": "whynot.inspection.failures.modes",
    "sensitive_moments": "whynot.inspection.failures.sensitivity",
    "rare_trips": "whynot.inspection.failures.rare_events",
    # Inputs of the functions above.
    "draw_episodes": "whynot.simulation.traversability",
    "read_episodes": "whynot.simulation.episodes",
    "read_runs": "whynot.evaluation.results",
    "Setup": "whynot.evaluation.results",
}

__all__ = sorted(_LAZY_EXPORTS)
__getattr__ = make_lazy_getattr(__name__, _LAZY_EXPORTS)


def __dir__() -> list[str]:
    return __all__

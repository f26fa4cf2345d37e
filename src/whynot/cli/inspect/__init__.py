"""The `whynot inspect` commands. Typer derives each command's name and options from its function's signature."""

from whynot.cli.help import build_app
from whynot.cli.inspect import decision, failures, policy, tree

app = build_app(
    "Explain an estimator's predictions, and analyze where the planner fails.",
    {
        "One decision": (decision.saliency, decision.shapley, decision.check, decision.marks),
        "Tree distillation": (tree.tree, tree.fidelity, tree.rules),
        "The whole policy": (policy.rollouts, policy.regions, policy.goals),
        "Failure analysis": (failures.failures, failures.moments, failures.rare),
    },
)

"""Verifies that an estimator is the one that made a recorded decision."""

from collections.abc import Callable

from whynot.errors import EstimatorError
from whynot.estimation.loading import find_builtin_estimator
from whynot.estimation.protocol import Estimator
from whynot.recording.trip_file import Recording


class ModelMismatchError(EstimatorError):
    """A recorded decision was made by a different estimator than the given one."""


def check_recorded_model(
    recording: Recording, decision_id: int, estimator: Estimator, reproduces_estimates: Callable[[], bool]
) -> None:
    """Raise ModelMismatchError unless `estimator` made the decision.

    Revisions are compared where both exist. A version 1 recording has none, and nor need a user's estimator, whose
    class name does not identify its weights. Then `reproduces_estimates` is called to recompute recorded estimates.
    """
    recorded_revision = recording.get_model_revision(decision_id)
    decision_name = f"decision {decision_id} of {recording.path}"
    if recorded_revision is None or not hasattr(estimator, "revision"):
        if not reproduces_estimates():
            name = getattr(estimator, "revision", type(estimator).__name__)
            raise ModelMismatchError(
                f"the estimator {name} does not reproduce the estimates in {decision_name};"
                f" {_format_remedy(recorded_revision)}"
            )
    # With active interventions, the recorded revision is the model's followed by "+" and their hash.
    elif str(estimator.revision) not in (recorded_revision, recorded_revision.rpartition("+")[0]):
        raise ModelMismatchError(
            f"{decision_name} was made by another model than {estimator.revision}; {_format_remedy(recorded_revision)}"
        )


def _format_remedy(recorded_revision: str | None) -> str:
    if recorded_revision is None:
        return "give the estimator that drove the trip (--estimator)"
    if builtin_name := find_builtin_estimator(recorded_revision.partition("+")[0]):
        return f"give the estimator {builtin_name!r} (--estimator {builtin_name})"
    return f"give the estimator that was recorded as {recorded_revision!r:.200} (--estimator)"

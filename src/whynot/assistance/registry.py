"""Look up a question policy by name or by file path."""

from whynot.assistance.learned_policy import PRETRAINED_POLICY_PATH, LearnedPolicy
from whynot.assistance.policies import QuestionPolicy, RandomPolicy, always_ask, never_ask
from whynot.errors import ConfigError
from whynot.io import expand_user


def load_policy(name: str) -> QuestionPolicy:
    """Return a policy for one trip. `name` is learned, first, random, none, or the path of a policy file.

    Raises:
        ConfigError: `name` is neither a built-in policy nor an existing path.
        FileError: The file is not a valid policy.
    """
    baselines: dict[str, QuestionPolicy] = {"none": never_ask, "first": always_ask, "random": RandomPolicy()}
    if name in baselines:
        return baselines[name]
    path = PRETRAINED_POLICY_PATH if name == "learned" else expand_user(name)
    if not path.exists():
        raise ConfigError(
            f"there is no asking policy {name!r:.200}: `ask` must be a file, or one of learned, {', '.join(baselines)}"
        )
    return LearnedPolicy.load(path)

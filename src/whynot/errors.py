"""The exceptions that whynot raises for bad input. Any other exception is a bug."""


class WhynotError(ValueError):
    """Base class. The message names the cause and is fit to show to a user."""


class ConfigError(WhynotError):
    """A setting, command-line option or ROS parameter is invalid."""


class InvalidInputError(WhynotError):
    """A runtime value, such as a pose, grid, scan or image, is invalid."""


class InvalidGoalError(InvalidInputError):
    """A goal is inside an obstacle or a keepout, or beyond the trip's budget."""


class InvalidMessageError(InvalidInputError):
    """A ROS message is malformed."""


class UnknownSubgoalError(InvalidInputError):
    """A subgoal id is not in the decision."""


class FileError(WhynotError):
    """A file cannot be used."""


class FileAccessError(FileError):
    """A file is missing, unreadable, unwritable or locked."""


class FileFormatError(FileError):
    """A file's content is corrupt, too large, or of an unsupported format or version."""


class EstimatorError(WhynotError):
    """An estimator cannot be loaded, or returned invalid estimates."""


class StaleExplanationError(WhynotError):
    """An explanation cannot be accepted, because the decision that it explains is out of date."""


class InvalidStateError(WhynotError):
    """A call is not allowed in the present state."""


class MissingDependencyError(WhynotError):
    """A feature needs an optional package that is not installed."""

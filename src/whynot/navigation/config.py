"""The executive's configuration."""

from pydantic import Field

from whynot.assistance.question_manager import QuestionConfig
from whynot.config import Settings
from whynot.io import StrictModel
from whynot.navigation.recovery import RecoveryConfig
from whynot.navigation.retries import RetryConfig


class ExecutiveConfig(StrictModel):
    """One config for each component. Flattened, the fields are `Navigator` keywords and ROS parameters."""

    settings: Settings = Field(default_factory=Settings)
    recovery: RecoveryConfig = Field(default_factory=RecoveryConfig)
    retry: RetryConfig = Field(default_factory=RetryConfig)
    assistance: QuestionConfig = Field(default_factory=QuestionConfig)

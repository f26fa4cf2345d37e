"""The hyperparameters of one network. The field names are keys in model files and training config files."""

from typing import Literal

from pydantic import Field

from whynot.io import StrictModel

ATTENTION_HEAD_COUNT = 4


class CropTransformerConfig(StrictModel):
    channels: int = Field(32, ge=4, le=256, description="Output channels of the first convolutions.")
    width: int = Field(128, ge=8, le=1024, multiple_of=ATTENTION_HEAD_COUNT, description="Subgoal embedding size.")
    layers: int = Field(2, ge=0, le=12, description="Number of attention layers between subgoals.")
    inputs: Literal["all", "panorama"] = Field(
        "all",
        description="'panorama' is the paper's network: each subgoal alone, from its image and its view geometry.",
    )

    @property
    def uses_map(self) -> bool:
        return self.inputs == "all"

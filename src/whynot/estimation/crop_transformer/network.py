"""The network. It attends across a decision's subgoals, since one must succeed and neighbors' outcomes correlate.

The attribute names of these modules are tensor names in model files, and must not change.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from whynot.estimation.crop_transformer.batch import CropBatch, NetworkOutput
from whynot.estimation.crop_transformer.config import ATTENTION_HEAD_COUNT, CropTransformerConfig
from whynot.estimation.crop_transformer.crops import CONNECTIVITY_QUERY_POINTS, CROP_SCALES, CROP_SIZE_PX
from whynot.estimation.crop_transformer.features import SCALAR_FEATURE_NAMES
from whynot.estimation.crop_transformer.losses import compute_connectivity_loss, compute_supervised_losses
from whynot.estimation.crop_transformer.subgoal_images import IMAGE_HEIGHT_PX, IMAGE_WIDTH_PX
from whynot.estimation.network import Network
from whynot.estimation.sample import Sample

_CNN_STRIDE = 8
_TYPICAL_LOGIT = -2


class CropTransformer(Network[CropBatch, NetworkOutput]):
    batch_type = CropBatch

    def __init__(self, config: CropTransformerConfig) -> None:
        super().__init__(config, config.width)
        width = config.width
        camera_channels = config.channels // 2 if config.uses_map else config.channels
        self.map = _MapEncoder(config) if config.uses_map else None
        self.camera = _make_cnn(camera_channels, IMAGE_HEIGHT_PX * IMAGE_WIDTH_PX, width)
        self.sight = nn.Linear(3, width)  # Embeds the view geometry.
        self.mix = _make_mlp(width, 2 * width, width)
        # Maps the relative geometry of two subgoals to an attention bias.
        self.relations = nn.Sequential(nn.Linear(6, 24), nn.ReLU(), nn.Linear(24, ATTENTION_HEAD_COUNT))
        self.layers = nn.ModuleList(_TransformerLayer(width) for _ in range(config.layers if config.uses_map else 0))
        self.head = _make_mlp(width, width, len(NetworkOutput._fields))
        # The auxiliary connectivity head.
        self.survey = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * len(CONNECTIVITY_QUERY_POINTS)), nn.Unflatten(1, (2, -1))
        )
        self.to(memory_format=torch.channels_last)

    def encode(self, batch: CropBatch) -> Tensor:
        embeddings = self.map(batch) if self.map else batch.axes.new_zeros(batch.axes.shape[0], self.embedding_size)
        if batch.images.shape[0]:  # An exported graph always takes this branch, which costs little without images.
            (view_indices,) = torch.nonzero(batch.view_geometry[:, 0] >= 0, as_tuple=True)
            image_embeddings = self.camera(_to_cnn_input(batch.images))
            geometry_embeddings = self.sight(_symlog(batch.view_geometry[view_indices]))
            embeddings = embeddings.index_add(0, view_indices, image_embeddings + geometry_embeddings)
        embeddings = embeddings + self.mix(embeddings)
        if self.layers:
            attention_bias = self._compute_attention_bias(batch)
            for layer in self.layers:
                embeddings = layer(embeddings, attention_bias, batch)
        return embeddings

    def predict(self, embeddings: Tensor) -> NetworkOutput:
        logit, log_excess, log_exploration, log_cost_to_go, oracle_logit = self.head(embeddings).unbind(1)
        # The offsets are typical values, so that training starts near them.
        return NetworkOutput(
            logit + _TYPICAL_LOGIT, log_excess + 2, log_exploration + 1, log_cost_to_go + 2, oracle_logit
        )

    def compute_losses(
        self, batch: CropBatch, embeddings: Tensor, output: NetworkOutput, samples: Sequence[Sample]
    ) -> dict[str, Tensor]:
        losses = compute_supervised_losses(output, batch, samples)
        if self.map:
            losses["connectivity"] = compute_connectivity_loss(self.survey(embeddings), samples)
        return losses

    def get_camera_modules(self) -> list[nn.Module]:
        return [self.camera, self.sight]

    @torch.no_grad()
    def scale_logits(self, scale: float, offset: float) -> None:
        """Change the output layer, so that the logit of p_success becomes `scale * logit + offset`."""
        weight, bias = self.head[-1].parameters()
        weight[0] *= scale
        bias[0] = scale * (bias[0] + _TYPICAL_LOGIT) + offset - _TYPICAL_LOGIT

    def add_oracle_bias(self, output: NetworkOutput, batch: CropBatch, logit_bias: float) -> NetworkOutput:
        """Add `logit_bias` to the logit of the oracle's likeliest choice, and subtract up to as much from the others.

        The planner assumes that subgoals are independent, which overrates several openings into one dead end.
        """
        oracle_logits = batch.pad(output.oracle_logit, -torch.inf)
        gaps = batch.unpad(oracle_logits.amax(1, keepdim=True) - oracle_logits)
        return output._replace(logit=output.logit + logit_bias * (1 - gaps.clamp(max=2)))

    def _compute_attention_bias(self, batch: CropBatch) -> Tensor:
        """Return shape (decisions, heads, subgoals, subgoals), from each pair's geometry relative to the goal."""
        positions_m, unseen_distances_m = batch.pad(batch.positions), batch.pad(batch.get_scalar("unseen_distance"))
        directions = nn.functional.normalize(positions_m, dim=-1)
        offsets_m = (positions_m[:, None] - positions_m[:, :, None]).flip(-1) @ batch.pad(batch.axes).mT
        distances_m = offsets_m.norm(dim=-1)
        unseen_gaps_m = unseen_distances_m[:, :, None] - unseen_distances_m[:, None]
        relations = (distances_m, *offsets_m.unbind(-1), unseen_gaps_m, (distances_m == 0).float())
        pair_features = torch.stack([*map(_symlog, relations), directions @ directions.mT], dim=-1)
        return self.relations(pair_features).permute(0, 3, 1, 2).masked_fill(~batch.mask[:, None, None], -torch.inf)


class _MapEncoder(nn.Module):
    """Sums the embeddings of the crops and of the scalar features."""

    def __init__(self, config: CropTransformerConfig) -> None:
        super().__init__()
        scalar_count = len(SCALAR_FEATURE_NAMES)
        self.crops = nn.ModuleList(_make_cnn(config.channels, CROP_SIZE_PX**2, config.width) for _ in CROP_SCALES)
        self.numbers = nn.Sequential(nn.BatchNorm1d(scalar_count, affine=False), nn.Linear(scalar_count, config.width))

    def forward(self, batch: CropBatch) -> Tensor:
        crop_embeddings = (cnn(_to_cnn_input(batch.crops[:, scale])) for scale, cnn in enumerate(self.crops))
        return sum(crop_embeddings, self.numbers(_symlog(batch.scalars)))


class _TransformerLayer(nn.Module):
    """A pre-norm layer that pads only for the attention itself, since a decision has from 1 to 48 subgoals."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mix = _make_mlp(width, 2 * width, width)

    def forward(self, embeddings: Tensor, attention_bias: Tensor, batch: CropBatch) -> Tensor:
        projections = batch.pad(self.project(embeddings)).unflatten(2, (3, ATTENTION_HEAD_COUNT, -1))
        query, key, value = projections.permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value, attention_bias)
        embeddings = embeddings + self.merge(batch.unpad(attended.transpose(1, 2).flatten(2)))
        return embeddings + self.mix(embeddings)


def _to_cnn_input(pixels: Tensor) -> Tensor:
    """Convert NHWC values from 0 to 255 into NCHW values from 0 to 2."""
    return pixels.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last) * (1 / 128)


def _symlog(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def _make_cnn(channels: int, pixel_count: int, output_size: int) -> nn.Sequential:
    """Return a CNN from a three-channel image of `pixel_count` pixels to a vector of `output_size`."""

    def make_block(in_channels: int, out_channels: int, kernel_size: int, stride: int) -> tuple[nn.Module, ...]:
        convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=1, bias=False)
        return convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)

    return nn.Sequential(
        *make_block(3, channels, kernel_size=6, stride=4),
        *make_block(channels, channels, kernel_size=3, stride=1),
        *make_block(channels, 2 * channels, kernel_size=3, stride=2),
        nn.Flatten(),
        nn.Linear(2 * channels * pixel_count // _CNN_STRIDE**2, output_size),
    )


def _make_mlp(input_size: int, hidden_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(input_size), nn.Linear(input_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, output_size)
    )

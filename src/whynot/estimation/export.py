"""Exports an ensemble of any architecture to an ONNX graph that takes the weights as inputs.

Exporting takes 10 to 30 s. A graph depends only on the networks' configs and the oracle bias, so it can be reused.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import onnx_ir
import torch
from numpy.typing import NDArray
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from whynot.errors import EstimatorError, FileFormatError
from whynot.estimation.architecture import Architecture
from whynot.estimation.network import Ensemble
from whynot.estimation.onnx_graph import OUTPUT_NAMES, WEIGHT_PREFIX, OnnxRunner
from whynot.estimation.protocol import Observation, View
from whynot.estimation.torch_runner import TorchRunner
from whynot.estimation.views import PANORAMA_HEIGHT_PX, PANORAMA_WIDTH_PX
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN, GridMap
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals

_OPSET_VERSION = 20  # Supported since ONNX Runtime 1.17.
# Each example is (subgoal count, view count). torch treats the sizes 0 and 1 as constants, so they are not traced.
_TRACED_EXAMPLE = (7, 5)
_CHECKED_EXAMPLES = ((1, 0), (1, 1), (11, 0), (11, 9))
_TOLERANCE = 1e-3


def export_graph(ensemble: Ensemble) -> bytes:
    """Return the serialized graph of `ensemble`, checked against torch for other input sizes than were traced.

    Raises:
        EstimatorError: The architecture cannot be exported.
    """
    architecture, runner = ensemble.architecture, TorchRunner(deepcopy(ensemble).cpu()).eval().requires_grad_(False)
    traced_inputs = make_example_inputs(architecture, *_TRACED_EXAMPLE)
    checked_inputs = [make_example_inputs(architecture, *example) for example in _CHECKED_EXAMPLES]
    try:
        graph = _trace_graph(runner, traced_inputs, checked_inputs[-1])
        weights = {name: tensor.numpy() for name, tensor in runner.ensemble.state_dict().items()}
        onnx_runner = OnnxRunner(graph, weights)
        for inputs in checked_inputs:
            for actual, expected in zip(onnx_runner.run(inputs), runner.run(inputs), strict=True):
                if actual.shape != expected.shape or not np.allclose(actual, expected, _TOLERANCE, _TOLERANCE):
                    raise FileFormatError("the graph's outputs differ from torch's")
    except (torch.onnx.OnnxExporterError, FileFormatError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise EstimatorError(f"cannot export the architecture {architecture.name} to ONNX: {cause:.300}") from error
    return graph


def make_example_inputs(architecture: Architecture, subgoal_count: int, view_count: int) -> dict[str, NDArray]:
    """Return a batch of one decision, in a corridor with `subgoal_count` doors of which `view_count` have a view."""
    cells = np.full((40 + 2 * subgoal_count, 20 + 30 * subgoal_count), UNKNOWN, np.int8)
    cells[9:-9, 9:-9] = OCCUPIED
    cells[10:-10, 10:-10] = FREE
    for index in range(subgoal_count):
        cells[-10, 30 * index + 18 : 30 * index + 32] = FREE
    planning_map = PlanningMap(GridMap(cells, 0.1), pose=(2.0, 2.0, 0.0), goal=(7.0, 20.0))
    subgoals = find_subgoals(planning_map)
    panorama = np.random.default_rng(0).integers(256, size=(PANORAMA_HEIGHT_PX, PANORAMA_WIDTH_PX, 3), dtype=np.uint8)
    views = {subgoal.id: View(panorama, planning_map.pose) for subgoal in subgoals[subgoal_count - view_count :]}
    return architecture.collate([architecture.extract_features(Observation(planning_map, views), subgoals)])


def _trace_graph(runner: TorchRunner, inputs: dict[str, NDArray], other_inputs: dict[str, NDArray]) -> bytes:
    """Trace `runner` on `inputs`. Each axis whose size differs in `other_inputs` is dynamic."""
    dynamic_shapes = {
        name: {
            axis: torch.export.Dim.DYNAMIC
            for axis, size in enumerate(array.shape)
            if size != other_inputs[name].shape[axis]
        }
        for name, array in inputs.items()
    }
    with _silence_exporter():
        program = torch.onnx.export(
            runner,
            kwargs={"inputs": {name: torch.from_numpy(array) for name, array in inputs.items()}},
            dynamic_shapes={"inputs": dynamic_shapes},
            input_names=list(inputs),
            output_names=OUTPUT_NAMES,
            opset_version=_OPSET_VERSION,
            dynamo=True,
            optimize=False,  # Not until the weights are inputs, or they would be folded into constants.
            verbose=False,
        )
        assert program is not None
        graph = program.model.graph
        for name in graph.initializers.keys() & {WEIGHT_PREFIX + name for name in runner.ensemble.state_dict()}:
            graph.initializers[name].const_value = None
        for weight in [value for value in graph.initializers.values() if value.const_value is None]:
            del graph.initializers[str(weight.name)]
            if weight.uses():
                graph.inputs.append(weight)
        program.optimize()
    ClearMetadataAndDocStringPass()(program.model)  # Stack traces, which name the exporting computer's files.
    model = onnx_ir.to_proto(program.model)
    model.graph.ClearField("value_info")  # ONNX Runtime infers these types again.
    for value in (*model.graph.input, *model.graph.output):
        value.ClearField("metadata_props")
    return model.SerializeToString()


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's notices about packages and features that are not used here."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)

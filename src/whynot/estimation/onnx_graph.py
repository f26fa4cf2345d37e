"""Runs an exported network with ONNX Runtime, and reads and writes the sidecar file that may hold its graph.

A graph has no weights of its own: they are among its inputs, and come from the model file. It is untrusted input.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from whynot.errors import FileFormatError
from whynot.estimation.model_file import validate_shapes
from whynot.io import read_bytes, wrap_read_errors, write_atomic

# ONNX Runtime sends usage data to Microsoft unless this is set when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime


def _import_onnx_schema() -> ModuleType:
    """Import only onnx's protobuf classes. The rest of that package would take 0.1 s and 13 MB."""
    module_name, package_spec = "onnx.onnx_ml_pb2", find_spec("onnx")
    spec = package_spec and PathFinder.find_spec(module_name, package_spec.submodule_search_locations)
    if not (spec and spec.loader):
        return import_module("onnx")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


if TYPE_CHECKING:
    import onnx
else:
    onnx = _import_onnx_schema()

WEIGHT_PREFIX = "ensemble."  # Of the inputs that are weights. The other inputs are the fields of a batch.
OUTPUT_NAMES = ("estimates", "embeddings")
_REVISION_KEY = "whynot_revision"
_MAX_SIDECAR_BYTES = 50_000_000
_STANDARD_DOMAINS = ("", "ai.onnx")
_ONNX_TYPE_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}  # The others are numpy's names in upper case.
_LOG_FATAL_ONLY = 4  # Errors are raised as well as logged.


class OnnxRunner:
    """Implements `NetworkRunner` on one thread, since the network is too small to gain from more.

    Raises:
        FileFormatError: `graph` is invalid or unsafe, or does not match `weights`.
    """

    def __init__(self, graph: bytes, weights: Mapping[str, NDArray]) -> None:
        self._graph, self._weights = graph, weights
        bound_graph = _prepare_graph(graph, weights)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_FATAL_ONLY
        options.enable_mem_pattern = False  # It would plan and keep a buffer layout for each number of subgoals.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")  # The format that was validated.
        with _wrap_runtime_errors():
            self._session = onnxruntime.InferenceSession(
                bound_graph,
                options,
                ["CPUExecutionProvider"],
                read_config_from_model=0,
                enable_fallback=0,
            )
        self._input_names = [value.name for value in self._session.get_inputs()]
        match {value.name: value.shape for value in self._session.get_outputs()}:
            case {"estimates": [_, 3], "embeddings": [_, int(embedding_size)]}:
                self.embedding_size = embedding_size
            case shapes:
                raise FileFormatError(
                    f"the graph's outputs are {shapes!r:.100}, expected estimates (n, 3) and embeddings (n, size)"
                )

    def run(self, inputs: Mapping[str, NDArray]) -> tuple[NDArray, NDArray]:
        with _wrap_runtime_errors():
            estimates, embeddings = self._session.run(OUTPUT_NAMES, {name: inputs[name] for name in self._input_names})
        return estimates, embeddings

    def __deepcopy__(self, memo: dict[int, Any]) -> "OnnxRunner":
        return self  # It is immutable and thread-safe.

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxRunner, (self._graph, self._weights)  # A session cannot be pickled.


def get_sidecar_path(model_path: Path) -> Path:
    return model_path.with_name(f"{model_path.name}.onnx")


def write_sidecar(model_path: Path, revision: str, graph: bytes) -> None:
    """Write `graph` beside the model file that it was exported from, whose revision is `revision`."""
    model = _parse_graph(graph)
    model.ClearField("metadata_props")
    model.metadata_props.add(key=_REVISION_KEY, value=revision)
    write_atomic(get_sidecar_path(model_path), model.SerializeToString())


def read_sidecar(model_path: Path, revision: str) -> bytes | None:
    """Return the graph beside a model file, or None unless there is an intact one that was exported from `revision`."""
    # A symbolic link to a model file may have its own sidecar, or share its target's.
    for path in map(get_sidecar_path, (model_path, model_path.resolve())):
        if not path.is_file():
            continue
        try:
            with wrap_read_errors(path, "ONNX graph"):
                model = _parse_graph(read_bytes(path, _MAX_SIDECAR_BYTES))
        except FileFormatError:
            continue
        if (_REVISION_KEY, revision) in [(entry.key, entry.value) for entry in model.metadata_props]:
            model.ClearField("metadata_props")
            return model.SerializeToString()
    return None


def _parse_graph(graph: bytes) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(graph)
    except DecodeError as error:
        raise FileFormatError(f"the graph is damaged or not in ONNX format ({error})") from error


def _prepare_graph(graph: bytes, weights: Mapping[str, NDArray]) -> bytes:
    """Validate `graph` and bind `weights`. The parsed copy is freed on return, before ONNX Runtime makes its own."""
    model = _parse_graph(graph)
    _validate_graph(model)
    _bind_weights(model.graph, weights)
    return model.SerializeToString()


def _validate_graph(message: Message) -> None:
    """Raise FileFormatError if `message`, or any message nested in it, could read a file or run unbounded code."""
    match message:
        case onnx.TensorProto() if message.external_data or message.data_location != onnx.TensorProto.DEFAULT:
            raise FileFormatError(f"the graph's tensor {message.name!r:.60} has external data, which is forbidden")
        case onnx.NodeProto() if message.domain not in _STANDARD_DOMAINS:
            raise FileFormatError(f"the graph has an operator of the domain {message.domain!r:.60}, expected ai.onnx")
        case onnx.NodeProto(op_type="Loop"):
            raise FileFormatError("the graph has a Loop operator, which is forbidden since it may not terminate")
        case onnx.FunctionProto():
            raise FileFormatError(f"the graph defines the custom operator {message.name!r:.60}, which is forbidden")
        case onnx.ValueInfoProto():  # It holds only types, and is the most numerous.
            return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                _validate_graph(child)


def _bind_weights(graph: onnx.GraphProto, weights: Mapping[str, NDArray]) -> None:
    """Replace the weight inputs by constants, which ONNX Runtime can fuse and prepack."""
    weight_inputs = [value for value in graph.input if value.name.startswith(WEIGHT_PREFIX)]
    tensor_types = {value.name.removeprefix(WEIGHT_PREFIX): value.type.tensor_type for value in weight_inputs}
    shapes = {name: tuple(dim.dim_value for dim in tensor_type.shape.dim) for name, tensor_type in tensor_types.items()}
    validate_shapes({name: weights[name] for name in shapes.keys() & weights.keys()}, shapes)
    for name, tensor_type in tensor_types.items():
        array = weights[name].astype(np.float32) if tensor_type.elem_type == onnx.TensorProto.FLOAT else weights[name]
        data_type = onnx.TensorProto.DataType.Value(_ONNX_TYPE_NAMES.get(array.dtype.name, array.dtype.name.upper()))
        graph.initializer.add(
            name=WEIGHT_PREFIX + name, data_type=data_type, dims=array.shape, raw_data=array.tobytes()
        )
    for index in reversed(range(len(graph.input))):
        if graph.input[index].name.startswith(WEIGHT_PREFIX):
            del graph.input[index]


@contextmanager
def _wrap_runtime_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's exceptions have no other base class.
        raise FileFormatError(f"ONNX Runtime cannot run the graph: {' '.join(str(error).split()):.300}") from error

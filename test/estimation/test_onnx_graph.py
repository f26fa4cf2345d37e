import copy
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from whynot.errors import FileFormatError, MissingDependencyError
from whynot.estimation import learned
from whynot.estimation.export import make_example_inputs
from whynot.estimation.inference import MAX_ESTIMATED_SUBGOALS
from whynot.estimation.loading import PRETRAINED_DIRECTORY, load_estimator
from whynot.estimation.model_file import read_model_file, write_model_file
from whynot.estimation.onnx_graph import OnnxRunner, get_sidecar_path, read_sidecar
from whynot.estimation.registry import load_architecture
from whynot.estimation.torch_runner import TorchRunner

VERSION_1_PATH = PRETRAINED_DIRECTORY / "default_v1.safetensors"
MAZE_PATH = PRETRAINED_DIRECTORY / "maze.safetensors"


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setattr(learned, "is_installed", lambda module_name: False)


@pytest.fixture(scope="module")
def examples():
    """Batches for every number of subgoals, each with no image, some images and all images."""
    return [
        (subgoal_count, make_example_inputs(load_architecture(), subgoal_count, view_count))
        for subgoal_count in range(1, MAX_ESTIMATED_SUBGOALS + 1)
        for view_count in {0, subgoal_count // 2, subgoal_count}
    ]


@pytest.mark.parametrize("path", sorted(PRETRAINED_DIRECTORY.glob("*.safetensors")), ids=lambda path: path.stem)
def test_pretrained_graph_matches_torch_for_any_subgoal_count(path, examples):
    estimator = load_estimator(path)
    assert estimator.model.graph, f"run: whynot export {path}"
    onnx_runner = OnnxRunner(estimator.model.graph, estimator.model.weights)
    torch_runner = TorchRunner(estimator.build_torch_network())
    for subgoal_count, inputs in examples:
        estimates, embeddings = onnx_runner.run(inputs)
        expected_estimates, expected_embeddings = torch_runner.run(inputs)
        assert estimates.shape == (subgoal_count, 3)
        np.testing.assert_allclose(estimates, expected_estimates, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(embeddings, expected_embeddings, atol=1e-5)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_estimator_copy_gives_same_estimates(clone):
    estimator, architecture = load_estimator(), load_architecture()
    inputs = make_example_inputs(architecture, 3, 1)
    features = architecture.features_type(*(inputs[name] for name in architecture.features_type._fields))
    assert clone(estimator).estimate_from_features(features) == estimator.estimate_from_features(features)


@pytest.mark.parametrize("sidecar", [None, b"", b"not a graph", get_sidecar_path(MAZE_PATH).read_bytes()], ids=type)
def test_load_without_torch_or_matching_sidecar_names_export_command(tmp_path, without_torch, sidecar):
    path = shutil.copyfile(VERSION_1_PATH, tmp_path / "model.safetensors")
    if sidecar is not None:
        get_sidecar_path(path).write_bytes(sidecar)
    with pytest.raises(MissingDependencyError, match=f"whynot export {path}"):
        load_estimator(path)


def test_load_with_foreign_sidecar_uses_torch_and_keeps_revision(tmp_path):
    path = shutil.copyfile(VERSION_1_PATH, tmp_path / "model.safetensors")
    shutil.copyfile(get_sidecar_path(MAZE_PATH), get_sidecar_path(path))
    estimator = load_estimator(path)
    assert (estimator.model.graph, estimator.revision) == (None, load_estimator(VERSION_1_PATH).revision)


def test_read_sidecar_of_symbolic_link_finds_target_sidecar(tmp_path):
    (link := tmp_path / "model").symlink_to(VERSION_1_PATH)
    assert read_sidecar(link, load_estimator(VERSION_1_PATH).revision) == load_estimator(VERSION_1_PATH).model.graph


def test_save_embeds_sidecar_graph(tmp_path, without_torch):
    load_estimator(VERSION_1_PATH).save(tmp_path / "saved")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]
    assert load_estimator(tmp_path / "saved").model.graph == load_estimator(VERSION_1_PATH).model.graph


def make_external_tensor():
    tensor = TensorProto(name="leak", data_type=TensorProto.UINT8, dims=[4], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="private.txt")
    return tensor


def add_external_constant_in_subgraph(model):
    constant = helper.make_node("Constant", [], ["leak"], value=make_external_tensor())
    branch = helper.make_graph([constant], "branch", [], [])
    model.graph.node.append(helper.make_node("If", ["mask"], [], then_branch=branch, else_branch=branch))


@pytest.mark.parametrize(
    ("corrupt", "expected_pattern"),
    [
        (lambda model: model.graph.initializer.append(make_external_tensor()), "external data"),
        (lambda model: model.graph.sparse_initializer.add(values=make_external_tensor()), "external data"),
        (add_external_constant_in_subgraph, "external data"),
        (lambda model: model.graph.node.add(op_type="Gelu", domain="com.microsoft"), "com.microsoft"),
        (lambda model: model.functions.add(name="Custom"), "custom operator"),
        (lambda model: model.graph.node.add(op_type="Loop"), "Loop"),
        (lambda model: setattr(model.graph.node[0], "op_type", "Unknown"), "cannot run the graph"),
        (lambda model: model.graph.input.add(name="ensemble.absent"), "'absent' is missing"),
        (lambda model: model.graph.input[-1].type.tensor_type.shape.dim.add(dim_value=2), "has shape"),
        (lambda model: model.graph.output.pop(), "outputs"),
    ],
)
def test_load_unsafe_or_invalid_graph_raises(tmp_path, corrupt, expected_pattern):
    corrupt(graph := onnx.load_from_string(load_estimator("maze").model.graph))
    write_model_file(tmp_path / "model", replace(read_model_file(MAZE_PATH), graph=graph.SerializeToString()))
    with pytest.raises(FileFormatError, match=expected_pattern):
        load_estimator(tmp_path / "model")


def test_import_does_not_import_onnx_package():
    code = "import sys, whynot.estimation.onnx_graph; sys.exit('onnx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

import pytest
from support.datasets import building_directory, maze_directory  # noqa: F401
from support.onnx_export import skip_onnx_export

from whynot.estimation.torch_runner import use_single_thread


@pytest.fixture(scope="module", autouse=True)
def single_thread():
    with use_single_thread():
        yield


@pytest.fixture(scope="module", autouse=True)
def no_onnx_export():
    with skip_onnx_export():
        yield

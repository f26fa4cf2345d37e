import subprocess
import sys

import pytest

pytest.importorskip("whynot_nav")


def test_load_parameter_models_imports_no_inference_library():
    code = "import sys, whynot.ros.common.node_models as models; models.load_parameter_models(); print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"onnx", "onnxruntime", "torch"}.intersection(module_names)

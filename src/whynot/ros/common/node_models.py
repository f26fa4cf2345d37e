"""The module and the parameter model of every node."""

import importlib

from whynot.io import StrictModel

NODE_MODULES = {
    "estimator": "whynot.ros.estimator.node",
    "explainer": "whynot.ros.explainer.node",
    "follower": "whynot.ros.sim.follower_node",
    "mapper": "whynot.ros.mapper.node",
    "planner": "whynot.ros.planner.node",
    "recorder": "whynot.ros.recorder.node",
    "simulator": "whynot.ros.sim.simulator_node",
    "web": "whynot.ros.web.node",
}
_PARAMETER_MODULES = NODE_MODULES | {name: f"whynot.ros.{name}.parameters" for name in ("estimator", "web")}


def load_parameter_models() -> dict[str, type[StrictModel]]:
    """Import and return every node's parameter model, by executable name."""
    return {
        name: getattr(importlib.import_module(module), f"{name.title()}Parameters")
        for name, module in _PARAMETER_MODULES.items()
    }

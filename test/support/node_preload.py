"""Importing this does the start-up work that every node shares. Only `forked_nodes`' fork server imports it.

It must start no thread and no DDS participant, since neither survives a fork.
"""

import gc

from whynot.ros.common.node_models import load_parameter_models
from whynot.warmup import warm_up

load_parameter_models()
warm_up()
warm_up("default")  # Imports torch.
gc.freeze()

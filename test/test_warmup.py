import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import whynot

# Root ignores file permissions unless it drops this capability.
UNPRIVILEGED_PREFIX = (
    ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.getuid() == 0 else []
)


def test_warm_up_read_only_install_compiles_nothing_later(tmp_path):
    subprocess.run([sys.executable, "-m", "whynot.cli", "warm-up"], check=True)  # It forks, and pytest has threads.
    site_directory, temp_directory = tmp_path / "site", tmp_path / "tmp"
    shutil.copytree(Path(whynot.__file__).parent, site_directory / "whynot")
    temp_directory.mkdir()
    environment = {
        "HOME": str(site_directory),
        "TMPDIR": str(temp_directory),
        "PYTHONPATH": str(site_directory),
        "PATH": os.environ["PATH"],
    }
    command = [*UNPRIVILEGED_PREFIX, sys.executable, Path(__file__).with_name("jit_probe.py")]
    subprocess.run(["chmod", "-R", "a-w", site_directory], check=True)
    try:
        result = json.loads(subprocess.check_output(command, env=environment))
    finally:
        subprocess.run(["chmod", "-R", "u+w", site_directory], check=True)

    assert result["intervention_count"]
    assert (result["cache_misses"], result["late_signatures"]) == ([], [])

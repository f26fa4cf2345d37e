from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["support.default_demo"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# Started first, so that no xdist worker is left running one of them alone at the end.
SLOWEST_FILE_NAMES = {"test_examples.py", "test_trainer.py"}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILE_NAMES)


@pytest.fixture(scope="session")
def shared_data():
    """The directory of third-party maps and reference results, which is outside the repository."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the third-party data in ../shared/data")
    return directory

import pytest

from whynot.assistance.learned_policy import PRETRAINED_POLICY_PATH
from whynot.assistance.registry import load_policy
from whynot.errors import ConfigError, FileFormatError


@pytest.fixture
def policy_path(tmp_path):
    path = tmp_path / "policy.json"
    path.write_text(PRETRAINED_POLICY_PATH.read_text())
    return path


def test_load_policy_unchanged_file_is_cached(policy_path):
    assert load_policy(str(policy_path)) is load_policy(str(policy_path))


def test_load_policy_changed_file_is_reloaded(policy_path):
    original = load_policy(str(policy_path))
    policy_path.write_text(original.model_copy(update={"price": 123.0}).model_dump_json())
    assert load_policy(str(policy_path)).price == 123


def test_load_policy_unknown_name_raises():
    with pytest.raises(ConfigError, match="'lerned'"):
        load_policy("lerned")


def test_load_policy_invalid_file_raises(policy_path):
    policy_path.write_text("not JSON")
    with pytest.raises(FileFormatError, match=policy_path.name):
        load_policy(str(policy_path))

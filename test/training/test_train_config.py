import pytest

from whynot.errors import ConfigError, FileAccessError, FileFormatError
from whynot.training.config import TrainConfig, load_train_config


@pytest.fixture
def load(tmp_path):
    def load_text(text, *, is_fine_tuning=False, **overrides):
        (path := tmp_path / "config.yaml").write_text(text)
        return load_train_config(path, overrides, is_fine_tuning=is_fine_tuning)

    return load_text


def test_load_train_config_empty_file_gives_defaults(load):
    assert load("") == TrainConfig()


def test_load_train_config_overrides_replace_file_values(load):
    config = load("{epochs: 5, seed: 7, camera_only: true}", epochs=1, camera_only=False)
    assert (config.epochs, config.seed, config.camera_only) == (1, 7, False)


def test_load_train_config_merges_network_keys(load):
    config = load("network: {width: 64, inputs: all}", network={"inputs": "panorama"})
    assert config.network == {"width": 64, "inputs": "panorama"}


@pytest.mark.parametrize(
    ("text", "is_fine_tuning", "expected_learning_rate"),
    [("", False, 3e-3), ("", True, 5e-4), ("camera_only: true", True, 0.01), ("learning_rate: 1e-3", True, 1e-3)],
)
def test_load_train_config_learning_rate_depends_on_mode(load, text, is_fine_tuning, expected_learning_rate):
    assert load(text, is_fine_tuning=is_fine_tuning).learning_rate == expected_learning_rate


def test_load_train_config_zero_properties_means_all(load):
    assert load("properties: 0").properties is None


@pytest.mark.parametrize(
    ("text", "expected_error", "expected_text"),
    [
        ("epocs: 3", FileFormatError, "'epochs'"),
        ("batch: 1", FileFormatError, "'batch'"),
        ("[1, 2]", FileFormatError, "config.yaml"),
        ("network: {widht: 64}", ConfigError, "'width'"),
        ("architecture: tree", ConfigError, "crop_transformer"),
    ],
)
def test_load_train_config_invalid_file_raises(load, text, expected_error, expected_text):
    with pytest.raises(expected_error, match=expected_text):
        load(text)


def test_load_train_config_missing_file_raises(tmp_path):
    with pytest.raises(FileAccessError):
        load_train_config(tmp_path / "missing.yaml", {}, is_fine_tuning=False)


@pytest.mark.parametrize("text", ["architecture: crop_transformer", "network: {width: 64}"])
def test_load_train_config_fine_tuning_rejects_network_keys(load, text):
    with pytest.raises(ConfigError, match="--start"):
        load(text, is_fine_tuning=True)

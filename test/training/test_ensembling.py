import numpy as np
import pytest
import torch
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii
from support.stored_files import STORED_DIRECTORY

from whynot import Observation
from whynot.errors import ConfigError
from whynot.estimation.crop_transformer.features import extract_features
from whynot.estimation.loading import find_model_file
from whynot.estimation.trained_model import load_model, save_model
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals
from whynot.training.ensembling import average_weights, build_ensemble

VERSION_1_PATH = find_model_file("default_v1")  # It has two members, and an oracle bias.
MAZE_PATH = find_model_file("maze")


def extract_corridor_features(goal, subgoal_count=3):
    planning_map = PlanningMap(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, goal)
    return extract_features(Observation(planning_map), find_subgoals(planning_map)[:subgoal_count])


@torch.no_grad()
def predict(model_path, features):
    network = load_model(model_path).network
    return network(network.collate(features))


def test_build_ensemble_averages_all_members(tmp_path):
    build_ensemble([VERSION_1_PATH, MAZE_PATH], tmp_path / "ensemble")
    features = [extract_corridor_features((15.0, 6.0))]
    default_logits, maze_logits, ensemble_logits = (
        predict(path, features).oracle_logit for path in (VERSION_1_PATH, MAZE_PATH, tmp_path / "ensemble")
    )
    assert (default_logits - maze_logits).abs().max() > 1
    np.testing.assert_allclose(ensemble_logits, (2 * default_logits + maze_logits) / 3, atol=0.02)


def test_build_ensemble_first_only_keeps_first_member(tmp_path):
    build_ensemble([VERSION_1_PATH], tmp_path / "first", first_only=True)
    (member,) = load_model(tmp_path / "first").network.members
    assert member.head[1].weight.equal(load_model(VERSION_1_PATH).network.members[0].head[1].weight)


def test_rivalry_favors_oracle_choice_in_each_decision(tmp_path):
    build_ensemble([VERSION_1_PATH], tmp_path / "unbiased", rivalry=0)
    features = [extract_corridor_features((15.0, 6.0)), extract_corridor_features((-9.0, 1.0), subgoal_count=2)]
    biased, unbiased = (predict(path, features) for path in (VERSION_1_PATH, tmp_path / "unbiased"))
    shifts_by_decision = (biased.logit - unbiased.logit).split([3, 2])
    for shifts, oracle_logits in zip(shifts_by_decision, unbiased.oracle_logit.split([3, 2]), strict=True):
        assert shifts[oracle_logits.argmax()].item() == pytest.approx(0.7, abs=1e-4)
        assert -0.7001 < shifts.min() < 0.6
        assert (shifts[oracle_logits.argsort()].diff() > -1e-4).all()


def test_build_ensemble_model_with_corrections_raises(tmp_path):
    with pytest.raises(ConfigError, match="interventions"):
        build_ensemble([STORED_DIRECTORY / "model.safetensors"], tmp_path / "ensemble")


def test_average_weights_of_fine_tuned_model_gives_mean(tmp_path):
    base, fine_tuned = load_model(VERSION_1_PATH), load_model(VERSION_1_PATH).network
    fine_tuned.members[1].sight.bias.data += 1
    save_model(tmp_path / "fine_tuned", fine_tuned, {"start": base.revision})
    average_weights([VERSION_1_PATH, tmp_path / "fine_tuned"], tmp_path / "average")
    member_pairs = zip(load_model(tmp_path / "average").network.members, base.network.members, strict=True)
    bias_changes = [(average.sight.bias - original.sight.bias).mean().item() for average, original in member_pairs]
    assert bias_changes == pytest.approx([0, 0.5], abs=1e-3)


def test_average_weights_of_unrelated_models_raises(tmp_path):
    with pytest.raises(ConfigError, match="--start"):
        average_weights([VERSION_1_PATH, MAZE_PATH], tmp_path / "average")

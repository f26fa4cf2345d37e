"""For each stored file format, a function that reads all of the file in `directory` and uses its content."""

from dataclasses import replace
from pathlib import Path

from whynot import Decision, Navigator, NeverGo, Recording, load_map, why_not
from whynot.assistance.learned_policy import LearnedPolicy
from whynot.cli.tables import print_summary
from whynot.data.dataset import SubgoalDataset
from whynot.estimation.loading import load_estimator
from whynot.evaluation.results import read_runs
from whynot.intervention.store import InterventionStore
from whynot.io import read_json, wrap_read_errors
from whynot.mapping.grid import UNKNOWN
from whynot.simulation.caching import load_cached_traversability_map
from whynot.simulation.episodes import read_episodes

STORED_DIRECTORY = Path(__file__).parents[1] / "files" / "stored"


def decide_in_corridor(grid=None, **options):
    """Decide in the stored map's corridor, with the rooms unknown. `options` are the navigator's."""
    grid = grid or load_map(STORED_DIRECTORY / "map.yaml")
    grid.cells[:20] = grid.cells[50:] = UNKNOWN
    return Navigator(**{"estimator": "geometric", **options}).decide(grid, (4.5, 3.5, 0), (6.5, 6.0))


def load_stored_map(directory):
    return load_map(directory / "map.yaml")


def load_stored_episodes(directory):
    episodes = read_episodes(directory / "episodes.jsonl")
    for episode in episodes:
        traversability_map = load_cached_traversability_map(episode.map, 0.22)
        traversability_map.validate_position(episode.start, "start")
        traversability_map.validate_position(episode.goal, "goal")
    return episodes


def load_stored_runs(directory):
    if results := read_runs(directory / "runs.jsonl"):
        print_summary({"stored": results})
    return results


def load_stored_decision(directory):
    with wrap_read_errors(path := directory / "decision.json", "decision"):
        decision = Decision.from_dict(read_json(path))
    for subgoal_id in decision.ids[:3]:
        assert why_not(decision, subgoal_id).text
    return decision


def load_stored_frames(directory):
    return list(Recording(directory / "recording.trip"))


def load_stored_zones(directory):
    return decide_in_corridor(zones=NeverGo(directory / "zones.json")).off_limits


def load_stored_interventions(directory):
    decide_in_corridor(estimator=STORED_DIRECTORY / "model.safetensors", interventions=directory / "interventions")
    interventions = list(InterventionStore(directory / "interventions"))
    assert all(intervention.text for intervention in interventions)
    return interventions


def load_stored_dataset(directory):
    """Return the samples and the panoramas."""
    dataset = SubgoalDataset([directory / "data"])
    return [dataset[index] for index in range(len(dataset))], list(dataset.iter_panoramas())


def load_stored_policy(directory):
    policy = LearnedPolicy.load(directory / "policy.json")
    decide_in_corridor(ask=policy, questions=1, advisor=lambda _: "left")
    return policy


def decide_on_displaced_map(directory):
    """Decide on the stored map, displaced by 2 m from the map that the zones are bound to."""
    grid = replace(load_map(STORED_DIRECTORY / "map.yaml"), origin=(2.0, 0.0, 0.0))
    return decide_in_corridor(grid, zones=directory / "bound_zones")


def decide_with_stored_model(directory):
    return decide_in_corridor(estimator=load_estimator(directory / "model.safetensors"))


def decide_with_stored_tree(directory):
    return decide_in_corridor(estimator=directory / "tree.json")

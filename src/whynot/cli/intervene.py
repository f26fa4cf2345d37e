"""The command `whynot intervene`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from whynot.cli.options import EpisodesArgument, EstimatorOption, JobsOption, SchedulerOption
from whynot.cli.output import make_progress_bar

if TYPE_CHECKING:
    from whynot.evaluation.results import EpisodeResult


def intervene(
    episodes_path: EpisodesArgument,
    output_directory: Annotated[
        Path,
        Option("--out", help="Directory for the runs, trials and model. An interrupted experiment resumes from it."),
    ],
    trial_count: Annotated[
        int, Option("--worst", min=1, help="Number of episodes to intervene in, starting from the worst.")
    ] = 50,
    keep_count: Annotated[
        int, Option("--keep", min=0, help="Number of interventions to save in a new model and evaluate; 0 for none.")
    ] = 20,
    episode_count: Annotated[int | None, Option("--limit", min=1, help="Use only the first N episodes.")] = None,
    estimator: EstimatorOption = "default",
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Apply one oracle intervention in each of the worst episodes, and measure the distance saved."""
    from whynot.cli.tables import print_interventions
    from whynot.evaluation.evaluator import evaluate_episodes
    from whynot.evaluation.intervention_experiment import InterventionExperiment
    from whynot.evaluation.results import Setup
    from whynot.parallel import TaskRunner
    from whynot.simulation.episodes import read_episodes

    episodes, task_runner = read_episodes(episodes_path)[:episode_count], TaskRunner(jobs, scheduler)
    experiment = InterventionExperiment(estimator=estimator, episodes=len(episodes), worst=trial_count, keep=keep_count)
    experiment.prepare_directory(output_directory)
    with make_progress_bar() as progress:

        def evaluate_estimator(name: str, filename: str, description: str) -> "list[EpisodeResult]":
            results = evaluate_episodes(Setup(estimator=name), episodes, output_directory / filename, task_runner)
            return list(progress.track(results, total=len(episodes), description=description))

        results_before = evaluate_estimator(estimator, "before.jsonl", "Driving")
        pending_trials = experiment.run_trials(results_before, output_directory, task_runner)
        trials = list(progress.track(pending_trials, total=min(trial_count, len(episodes)), description="Intervening"))
        results_after, interventions = [], experiment.select_interventions(results_before, trials)
        if interventions:
            model_path = output_directory.resolve() / "kept.safetensors"
            experiment.save_model(interventions.values(), model_path)
            results_after = evaluate_estimator(str(model_path), "kept.jsonl", f"Driving with {len(interventions)} kept")
    print_interventions(results_before, trials, results_after, interventions)

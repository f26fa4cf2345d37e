"""The commands `whynot collect`, `label`, `train`, `combine` and `train-asking`.

Typer derives each command's name from its function, and its arguments' names from the parameters.
"""

import math
import os
from collections import deque
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from whynot.cli.options import (
    EstimatorOption,
    JobsOption,
    MapsOption,
    OverwriteOption,
    PicturesOption,
    SchedulerOption,
    SeedOption,
    expand_paths,
    find_map_files,
)
from whynot.cli.output import make_progress_bar, validate_output_path
from whynot.errors import ConfigError
from whynot.extras import require_modules
from whynot.terminal import print_text
from whynot.training.types import LossName

if TYPE_CHECKING:
    from whynot.training.config import TrainConfig

_LOSS_AVERAGE_STEPS = 100  # The progress bar's moving average.


def collect(
    out: Annotated[Path, Argument(help="Output directory. An interrupted run is resumed.")],
    maps: MapsOption = None,
    trips: Annotated[
        int, Option(min=1, help="Number of trips that the directory should hold, rounded up to a multiple of 6.")
    ] = 3000,
    generator: Annotated[str, Option(help="Type of generated world: 'building' or 'maze'.")] = "building",
    generated_share: Annotated[float, Option(help="With --maps, the fraction of worlds that are generated.")] = 0.15,
    joined_share: Annotated[
        float, Option(help="With --varied, the fraction of worlds that are two to four floors joined by corridors.")
    ] = 0.2,
    driver: Annotated[
        str, Option(help="Behavior policy: the estimator that the robot plans with during collection.")
    ] = "optimistic",
    varied: Annotated[bool, Option(help="Randomize the maps, the robot's radius and its sensors.")] = True,
    noisy_share: Annotated[
        float, Option(help="With --varied, the fraction of robots that have noisy sensors and a SLAM map.")
    ] = 0.4,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Collect training data: run simulated trips, and label their subgoals from the true map."""
    from whynot.data.collection import CollectionConfig, collect_shards
    from whynot.io import validate_model
    from whynot.parallel import TaskRunner

    world_options = {"maps": find_map_files(maps or []), "generator": generator, "generated_share": generated_share}
    robot_options = {"driver": driver, "varied": varied, "noisy_share": noisy_share}
    config = validate_model(
        CollectionConfig, world_options | robot_options | {"joined_share": joined_share, "seed": seed}
    )
    with make_progress_bar() as progress_bar:
        task_id = progress_bar.add_task("Collecting trips", total=trips)
        for trip_count in collect_shards(config, out, trips, TaskRunner(jobs, scheduler)):
            progress_bar.advance(task_id, min(trip_count, trips - progress_bar.tasks[task_id].completed))
    print_text(f"The data is in {out}")


def label(
    out: Annotated[Path, Argument(help="Output directory, which holds each recording's data once.")],
    recordings: Annotated[list[Path], Argument(help="Recorded trips, or directories of them.")],
    reference_map_path: Annotated[
        Path | None,
        Option(
            "--map",
            help="A more complete map in the recordings' frame, to compute the labels from.",
            show_default="each trip's last map",
        ),
    ] = None,
    pictures: PicturesOption = False,
    own_goal: Annotated[
        bool,
        Option("--own-goal", help="With --map, add no random goals, as for trips that follow signs to their goal."),
    ] = False,
    jobs: JobsOption = None,
) -> None:
    """Turn a robot's recorded trips into training data, without a floor plan."""
    from whynot.data.dataset import SubgoalDataset
    from whynot.data.hindsight_labeling import label_recordings
    from whynot.parallel import TaskRunner
    from whynot.recording.trip_file import RECORDING_SUFFIX, Recording

    if out.is_file():
        raise ConfigError(f"{out} is a file; give the output directory first, and then the recordings")
    paths = expand_paths(recordings, (RECORDING_SUFFIX,), "recording")
    with make_progress_bar() as progress_bar:
        labeled_paths = label_recordings(
            paths, reference_map_path, out, TaskRunner(jobs), include_images=pictures, recorded_goal_only=own_goal
        )
        deque(progress_bar.track(labeled_paths, total=len(paths), description="Labelling trips"), maxlen=0)
    dataset = SubgoalDataset([out])
    print_text(f"{out} holds {len(dataset):,} labelled decisions and {dataset.panorama_count:,} whole pictures")
    if not pictures and any(Recording(path).has_images for path in paths):
        print_text("The recordings' pictures were left out. To teach a model the camera, give --pictures.")


def train(
    data: Annotated[list[Path], Argument(help="Training data: directories from `whynot collect` or `label`.")],
    out: Annotated[
        Path, Option(help="Output model file. Losses are logged to OUT.metrics.jsonl. An interrupted run is resumed.")
    ],
    config_path: Annotated[
        Path | None, Option("--config", help="YAML file of training settings. Command-line options override it.")
    ] = None,
    validation: Annotated[
        list[Path] | None, Option(help="Directory of held-out data, whose losses are also logged; may be repeated.")
    ] = None,
    start: Annotated[
        str | None, Option(help="Model file or shipped model's name to fine-tune.", show_default="a new network")
    ] = None,
    teacher: Annotated[
        str | None, Option(help="Model file or shipped model's name to distill, such as an ensemble from `combine`.")
    ] = None,
    architecture: Annotated[
        str | None,
        Option(help="Architecture of a new network: a package in whynot.estimation.", show_default="crop_transformer"),
    ] = None,
    camera_only: Annotated[
        bool | None,
        Option(
            "--camera-only/--no-camera-only",
            help="With --start, train only the camera's layers, so that laser-only estimates do not change.",
            show_default=False,
        ),
    ] = None,
    epochs: Annotated[
        float | None, Option(help="Passes over the training data.", show_default="2, or 10 with --camera-only")
    ] = None,
    batch: Annotated[
        int | None, Option(help="Batch size in decisions, summed over all processes.", show_default="32")
    ] = None,
    block_size: Annotated[
        int | None, Option(help="Consecutive decisions that are shuffled as one block.", show_default="1")
    ] = None,
    learning_rate: Annotated[
        float | None,
        Option(
            help="Peak learning rate. The schedule is a 50-step linear warm-up, with linear decay to zero.",
            show_default="0.003; 0.0005 with --start; 0.01 with --camera-only",
        ),
    ] = None,
    loss: Annotated[
        LossName | None,
        Option(help="Loss function: the labels', the paper's explanation loss, or both.", show_default="supervised"),
    ] = None,
    properties: Annotated[
        int | None,
        Option(
            min=0,
            help="Number of estimates in each decision that get the explanation loss's gradient; 0 for all.",
            show_default="4",
        ),
    ] = None,
    inputs: Annotated[
        Literal["all", "panorama"] | None,
        Option(help="Inputs of a new crop_transformer. 'panorama' is the paper's, with no map.", show_default="all"),
    ] = None,
    loader_workers: Annotated[
        int | None, Option(min=0, help="Worker processes that load and augment batches.", show_default="0")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="Random seed. The same seed gives the same model.", show_default="0")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Train an estimator. Runs on a GPU if there is one, and under `torchrun -m whynot.cli train`."""
    require_modules("training", "torch", "onnxscript")
    from whynot.data.dataset import SubgoalDataset
    from whynot.estimation.loading import find_model_file
    from whynot.estimation.registry import load_architecture
    from whynot.estimation.trained_model import load_uncorrected_model
    from whynot.io import FileKind
    from whynot.training.config import load_train_config
    from whynot.training.trainer import get_metrics_path, train_model

    validate_output_path(out, FileKind.MODEL, start, teacher, config_path, may_exist=overwrite)
    if start and inputs == "panorama":
        raise ConfigError("a model keeps its own inputs, so --inputs cannot go with --start")
    options: dict[str, Any] = {
        "architecture": architecture,
        "network": {"inputs": inputs} if inputs and not start else None,
        "camera_only": camera_only,
        "epochs": epochs,
        "batch": batch,
        "block_size": block_size,
        "learning_rate": learning_rate,
        "loss": loss,
        "properties": properties,
        "loader_workers": loader_workers,
        "seed": seed,
    }
    overrides = {name: value for name, value in options.items() if value is not None}
    config = load_train_config(config_path, overrides, is_fine_tuning=bool(start), has_teacher=bool(teacher))
    start_model = load_uncorrected_model(find_model_file(start)) if start else None
    teacher_model = load_uncorrected_model(find_model_file(teacher)) if teacher else None
    model_architecture = start_model.network.architecture if start_model else load_architecture(config.architecture)
    dataset = SubgoalDataset(data, model_architecture)
    validation_dataset = SubgoalDataset(validation, model_architecture) if validation else None
    _check_panorama_count(dataset.panorama_count, config, is_fine_tuning=bool(start))

    is_main_process = os.environ.get("RANK", "0") == "0"
    recent_losses: deque[float] = deque(maxlen=_LOSS_AVERAGE_STEPS)
    validation_text = ""
    with make_progress_bar(disable=not is_main_process) as progress_bar:
        task_id = progress_bar.add_task("Training", total=None)
        for progress in train_model(
            config, dataset, out, start=start_model, teacher=teacher_model, validation_dataset=validation_dataset
        ):
            recent_losses.append(sum(progress.losses.values()))
            if progress.validation_losses:
                validation_text = f", validation {sum(progress.validation_losses.values()):.2f}"
            progress_bar.update(
                task_id,
                completed=progress.completed_steps,
                total=progress.total_steps,
                description=f"Training, loss {fmean(recent_losses):.2f}{validation_text}",
            )
    if is_main_process:
        print_text(f"The losses are in {get_metrics_path(out)}")
        print_text(f"Trained on {len(dataset):,} decisions. Try it with --estimator {out}")


def _check_panorama_count(panorama_count: int, config: "TrainConfig", *, is_fine_tuning: bool) -> None:
    """Warn if the model will reject the data's camera. Raises ConfigError if it has no other input."""
    from whynot.estimation.ood_detection import MIN_PANORAMA_COUNT

    if panorama_count >= MIN_PANORAMA_COUNT or config.camera_only or (is_fine_tuning and not panorama_count):
        return
    cause = f"the data holds {panorama_count} whole pictures, and a model needs {MIN_PANORAMA_COUNT} to use any"
    if config.network.get("inputs") == "panorama":
        raise ConfigError(f"{cause}; collect more trips, with --no-varied")
    consequence = "accept no new kind of picture" if is_fine_tuning else "ignore the camera"
    print_text(f"This model will {consequence}: {cause}.")


def combine(
    models: Annotated[list[str], Argument(help="Model files or shipped models' names, all of one architecture.")],
    out: Annotated[Path, Option(help="Output model file.")],
    blend: Annotated[
        bool,
        Option("--blend", help="Average the weights of a model and those fine-tuned from it. Inference is no slower."),
    ] = False,
    first_network: Annotated[
        bool, Option("--first-network", help="Take only the first network of each model that is an ensemble.")
    ] = False,
    rivalry: Annotated[
        float | None,
        Option(
            min=0,
            max=2,
            help="Logit bias added to p_success of the oracle's likeliest choice, and subtracted from the others.",
            show_default="the first model's",
        ),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Build an ensemble of several models. It is less overconfident, and takes as long as all of them together."""
    require_modules("combining models", "torch", "onnxscript")
    from whynot.estimation.loading import find_model_file
    from whynot.io import FileKind
    from whynot.training.ensembling import average_weights, build_ensemble

    validate_output_path(out, FileKind.MODEL, *models, may_exist=overwrite)
    if blend and first_network:
        raise ConfigError("--blend cannot be combined with --first-network")
    combine_models = average_weights if blend else partial(build_ensemble, first_only=first_network)
    combine_models([find_model_file(name) for name in models], out, rivalry)
    print_text(f"Try it with --estimator {out}")


def calibrate(
    model: Annotated[str, Argument(help="Model file or shipped model's name.")],
    out: Annotated[Path, Option(help="Output model file.")],
    scale: Annotated[
        float,
        Option(min=0.1, max=10, help="Factor on the log-odds of p_success. Above 1, the model is more confident."),
    ] = 1.0,
    offset: Annotated[float, Option(min=-10, max=10, help="Added to the log-odds of p_success after scaling.")] = 0.0,
    overwrite: OverwriteOption = False,
) -> None:
    """Apply Platt scaling to a model's p_success. Check the result with `whynot evaluate --calibration`."""
    require_modules("calibrating a model", "torch")
    from whynot.estimation.loading import find_model_file
    from whynot.io import FileKind
    from whynot.training.platt_scaling import scale_model_logits

    if math.isnan(scale + offset):
        raise ConfigError(f"--scale and --offset must be numbers, got {scale} and {offset}")
    validate_output_path(out, FileKind.MODEL, model, may_exist=overwrite)
    scale_model_logits(find_model_file(model), out, scale, offset)
    print_text(f"Try it with --estimator {out}")


def export(model: Annotated[str, Argument(help="Model file that an earlier release wrote.")]) -> None:
    """Write a model's ONNX graph beside it, so that it runs without torch. The model and its revision are unchanged."""
    require_modules("exporting a model", "torch", "onnxscript")
    from whynot.estimation.loading import find_model_file
    from whynot.estimation.trained_model import export_sidecar

    if sidecar_path := export_sidecar(path := find_model_file(model)):
        print_text(f"Wrote {sidecar_path}. Keep it in the same directory as {path.name}.")
    else:
        print_text(f"{path} already holds its ONNX graph, and runs without torch.")


def train_asking(
    episodes: Annotated[Path, Argument(help="Episodes file, in buildings that the estimator was not trained on.")],
    out: Annotated[Path, Option(help="Output policy file, in JSON.")],
    estimator: EstimatorOption = "default",
    price: Annotated[
        float, Option(min=0.01, max=1000, help="Expected saving in meters that the policy's last question requires.")
    ] = 1.4,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Train the policy that decides when to ask for directions, by imitating an oracle that knows the map."""
    import numpy as np

    from whynot.io import FileKind, write_output
    from whynot.parallel import TaskRunner
    from whynot.simulation.episodes import read_episodes
    from whynot.training.question_policy import collect_oracle_labels, fit_question_policy

    validate_output_path(out, FileKind.POLICY, episodes, estimator, may_exist=overwrite)
    episode_list = read_episodes(episodes)
    with make_progress_bar() as progress_bar:
        rows_by_episode = collect_oracle_labels(episode_list, estimator, TaskRunner(jobs, scheduler))
        rows = np.concatenate(list(progress_bar.track(rows_by_episode, total=len(episode_list), description="Driving")))
    write_output(out, fit_question_policy(rows, price).model_dump_json(indent=1).encode() + b"\n", FileKind.POLICY)
    print_text(f"Learned from {len(rows):,} decisions. Try it with --ask {out} --budget 2")

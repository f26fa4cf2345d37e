"""Data sets: directories of shards, each a zip archive of the labeled decisions of a few trips in one world.

A shard stores each decision's observation and oracle, from which any architecture can compute its features and
targets. It also caches those of the default architecture, which take longer to compute than to train on.
"""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import safetensors
import safetensors.numpy

from whynot.data import encoding
from whynot.data.archive_cache import open_cached_archive
from whynot.errors import FileAccessError, FileFormatError
from whynot.estimation.architecture import Architecture
from whynot.estimation.oracle import Oracle, SubgoalGroundTruth
from whynot.estimation.protocol import Observation, Panorama, View
from whynot.estimation.registry import VERSION_1_FEATURE_SET, load_architecture
from whynot.estimation.sample import Sample
from whynot.estimation.views import normalize_panorama
from whynot.io import wrap_read_errors
from whynot.io.images import decode_image, encode_png
from whynot.mapping.subgoals import Subgoal

SHARD_SUFFIX = ".zip"
# The archive's comment gives the format version.
_VERSION_1_COMMENT = b"whynot data 1"
_VERSION_2_COMMENT = b"whynot data 2"
# By the directory of a member's name, uncompressed. A sample with 48 subgoals takes under 1 MB.
_MAX_MEMBER_BYTES = {
    "samples": 10_000_000,
    "panoramas": 10_000_000,
    "views": 10_000_000,
    "observations": 100_000_000,
    "oracles": 100_000_000,
}


def make_sample(
    architecture: Architecture, oracle: Oracle, observation: Observation, subgoals: Sequence[Subgoal]
) -> Sample:
    """Extract one decision's features, and label it."""
    planning_map = observation.terrain
    features = architecture.extract_features(observation, subgoals)
    ground_truth = SubgoalGroundTruth(oracle, planning_map, subgoals)
    pairwise_distances_m = planning_map.compute_pairwise_distances([subgoal.position for subgoal in subgoals])
    return Sample(
        features=features,
        targets=architecture.extract_targets(features, ground_truth),
        labels=ground_truth.labels,
        robot_distances_m=np.array([subgoal.robot_distance for subgoal in subgoals], np.float32),
        pairwise_distances_m=pairwise_distances_m.astype(np.float32),
    )


class ShardWriter:
    """Builds one shard in memory. The same calls give the same bytes.

    Attributes:
        architecture: The one whose features are cached, and so must be given to `make_sample`.
    """

    def __init__(self) -> None:
        self.architecture = load_architecture()
        self._buffer = io.BytesIO()
        self._archive = zipfile.ZipFile(self._buffer, "w")
        self._archive.comment = _VERSION_2_COMMENT
        self._sample_count = 0
        self._oracle: Oracle | None = None
        self._oracle_index = -1
        # By id(panorama). Holding the panorama keeps its id unique.
        self._stored_views: dict[int, tuple[Panorama, int]] = {}
        self._view_count = 0

    def add_sample(self, sample: Sample, oracle: Oracle, observation: Observation, subgoals: Sequence[Subgoal]) -> None:
        """Add `sample`, with the arguments that `make_sample` computed it from."""
        if oracle is not self._oracle:
            self._oracle, self._oracle_index = oracle, self._oracle_index + 1
            self._write_member(f"oracles/{self._oracle_index}", encoding.encode_oracle(oracle))
        views = self._add_views(observation, subgoals)
        observation_arrays = encoding.encode_observation(observation, subgoals, views, self._oracle_index)
        self._write_member(f"observations/{self._sample_count}", observation_arrays)
        sample_arrays = encoding.encode_sample(sample, self.architecture.feature_set)
        self._write_member(f"samples/{self._sample_count}", sample_arrays)
        self._sample_count += 1

    def finish(self, panoramas: Sequence[Panorama]) -> bytes:
        """Return the shard. `panoramas` are those to which a model's out-of-distribution detector will be fitted."""
        for index, panorama in enumerate(panoramas):
            self._write_member(f"panoramas/{index}", {"panorama": panorama})
        self._archive.close()
        return self._buffer.getvalue()

    def _add_views(self, observation: Observation, subgoals: Sequence[Subgoal]) -> dict[int, encoding.ViewReference]:
        """Store the subgoals' panoramas that are not yet stored, and return references by subgoal id."""
        in_use = {id(view.panorama) for view in observation.views.values()}
        self._stored_views = {key: entry for key, entry in self._stored_views.items() if key in in_use}
        references = {}
        for subgoal in subgoals:
            if (view := observation.views.get(subgoal.id)) is None:
                continue
            if (key := id(view.panorama)) not in self._stored_views:
                # Lossless, so that recomputed features match the robot's. PNG is smaller and faster than deflate alone.
                png = encode_png(view.panorama[..., ::-1])
                self._archive.writestr(zipfile.ZipInfo(f"views/{self._view_count}"), png)
                self._stored_views[key] = view.panorama, self._view_count
                self._view_count += 1
            references[subgoal.id] = encoding.ViewReference(index=self._stored_views[key][1], pose=view.pose)
        return references

    def _write_member(self, name: str, arrays: encoding.Arrays) -> None:
        content = safetensors.numpy.save({key: np.ascontiguousarray(array) for key, array in arrays.items()})
        # A default ZipInfo has a fixed timestamp.
        self._archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


class _MemberLocation(NamedTuple):
    shard_path: Path
    name: str


class SubgoalDataset:
    """A map-style data set of `Sample`s, read on demand so that memory does not grow with their number.

    Args:
        directories: Each holds shards. One that is given twice is read once.
        architecture: The one whose features the samples have. None for the default.

    Raises:
        FileError: A directory has no samples, a shard is corrupt, or a version 1 shard lacks the features.
    """

    def __init__(self, directories: Sequence[Path], architecture: Architecture | None = None) -> None:
        self.architecture = architecture or load_architecture()
        self.has_merged_subgoals = False  # Only version 1 shards have one subgoal for each frontier.
        self._samples: list[_MemberLocation] = []
        self._panoramas: list[_MemberLocation] = []
        for directory in {directory.resolve(): directory for directory in directories}.values():
            previous_count = len(self)
            for shard_path in sorted(directory.glob(f"*{SHARD_SUFFIX}")):
                self._index_shard(shard_path)
            if len(self) == previous_count:
                raise FileAccessError(
                    f"there is no data in {directory}; `whynot collect` makes it, and so does `whynot label` from"
                    " trips that came to see their goal or a dead end, or with --map"
                )

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Sample:
        shard_path, name = self._samples[index]
        with _open_shard(shard_path) as archive:
            arrays = _read_member(archive, name)
            if archive.comment == _VERSION_1_COMMENT:
                arrays = encoding.upgrade_version_1_sample(arrays)
            sample = encoding.decode_sample(arrays, self.architecture)
            if sample.features is not None:
                return sample
            observation, subgoals, oracle_index = _read_observation(archive, name)
            oracle = encoding.decode_oracle(_read_member(archive, f"oracles/{oracle_index}"))
        features = self.architecture.extract_features(observation, subgoals)
        ground_truth = SubgoalGroundTruth(oracle, observation.terrain, subgoals)
        return sample._replace(features=features, targets=self.architecture.extract_targets(features, ground_truth))

    @property
    def panorama_count(self) -> int:
        return len(self._panoramas)

    def iter_panoramas(self) -> Iterator[Panorama]:
        """Yield the panoramas to which the out-of-distribution detector is fitted."""
        for shard_path, name in self._panoramas:
            with _open_shard(shard_path) as archive:
                panorama = _read_member(archive, name)["panorama"]
            yield panorama

    def load_observation(self, index: int) -> tuple[Observation, list[Subgoal]]:
        """Return what an estimator was given for a sample. Raises FileFormatError if its shard is of version 1."""
        shard_path, name = self._samples[index]
        with _open_shard(shard_path) as archive:
            return _read_observation(archive, name)[:2]

    def _index_shard(self, shard_path: Path) -> None:
        with _open_shard(shard_path) as archive:
            self.has_merged_subgoals |= archive.comment != _VERSION_1_COMMENT
            if self.architecture.feature_set != VERSION_1_FEATURE_SET:
                _require_observations(archive)
            for member in archive.infolist():
                kind = member.filename.partition("/")[0]
                if kind not in _MAX_MEMBER_BYTES:
                    raise FileFormatError(f"the member {member.filename!r:.60} is not part of a data set")
                if member.file_size > _MAX_MEMBER_BYTES[kind]:
                    raise FileFormatError(
                        f"the member {member.filename!r:.60} has {member.file_size:,} bytes, expected at most"
                        f" {_MAX_MEMBER_BYTES[kind]:,}"
                    )
                if kind == "samples":
                    self._samples.append(_MemberLocation(shard_path, member.filename))
                elif kind == "panoramas":
                    self._panoramas.append(_MemberLocation(shard_path, member.filename))


def _require_observations(archive: zipfile.ZipFile) -> None:
    if archive.comment == _VERSION_1_COMMENT:
        raise FileFormatError(
            f"version 1 holds only the features {VERSION_1_FEATURE_SET!r}, and no observations to compute others from;"
            " run `whynot collect` or `whynot label` again, into a new directory"
        )


def _read_observation(archive: zipfile.ZipFile, sample_name: str) -> tuple[Observation, list[Subgoal], int]:
    """Return a sample's observation, its subgoals and the index of its oracle."""
    _require_observations(archive)
    arrays = _read_member(archive, sample_name.replace("samples", "observations", 1))
    planning_map, subgoals, header = encoding.decode_observation(arrays)
    view_indices = {view.index for view in header.views.values()}
    panoramas = {index: _read_view(archive, index) for index in view_indices}
    views = {subgoal_id: View(panoramas[view.index], view.pose) for subgoal_id, view in header.views.items()}
    return Observation(planning_map, views), subgoals, header.oracle_index


def _read_view(archive: zipfile.ZipFile, index: int) -> Panorama:
    bgr_image = decode_image(_read_member_bytes(archive, f"views/{index}"), cv2.IMREAD_COLOR)
    return normalize_panorama(bgr_image[..., ::-1])


def _read_member(archive: zipfile.ZipFile, name: str) -> encoding.Arrays:
    return safetensors.numpy.load(_read_member_bytes(archive, name))


def _read_member_bytes(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(_MAX_MEMBER_BYTES[name.partition("/")[0]])


@contextmanager
def _open_shard(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a shard, and convert any failure to read it inside the block into a FileError."""
    with wrap_read_errors(path, "data"):
        try:
            archive = open_cached_archive(path)
            if archive.comment not in (_VERSION_1_COMMENT, _VERSION_2_COMMENT):
                raise FileFormatError(
                    f"the format is {archive.comment[:40]!r}, expected {_VERSION_2_COMMENT!r} or earlier"
                )
            yield archive
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            RuntimeError,
            LookupError,
            safetensors.SafetensorError,
        ) as error:
            raise FileFormatError(f"the archive is damaged ({error})") from error

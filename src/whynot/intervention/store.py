"""Persist interventions, one JSON file each. Each write completes before the call returns, so a kill loses none."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whynot.errors import FileAccessError
from whynot.intervention.record import Intervention
from whynot.io import get_file_signature, read_json, validate_model, wrap_read_errors, write_atomic
from whynot.io.locking import lock_file

_FILE_PREFIX = "intervention-"


class InterventionStore:
    """Stores interventions in `directory`, or only in memory if it is None.

    Processes may share a directory, provided that they make every change inside `transaction`.
    """

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        if directory and directory.is_file():
            raise FileAccessError(f"interventions must be a directory, but {directory} is a file")
        self._entries: dict[int, Intervention] = {}
        self._file_signatures: dict[int, object] = {}
        self._last_id = 0
        self._reload()

    def __iter__(self) -> Iterator[Intervention]:
        """Iterate over a snapshot, oldest first."""
        return iter(list(self._entries.values()))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Lock out other processes and load their changes, so that no update is lost."""
        with lock_file(self._directory and self._directory / "interventions"):
            self._reload()
            yield

    def allocate_id(self) -> int:
        self._last_id = max([self._last_id, *self._entries]) + 1
        return self._last_id

    def put(self, intervention: Intervention) -> None:
        """Insert `intervention`, or replace the entry with its id."""
        if path := self._get_path(intervention):
            write_atomic(path, intervention.model_dump_json().encode())
        self._entries[intervention.id] = intervention

    def remove(self, intervention: Intervention) -> None:
        if path := self._get_path(intervention):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise FileAccessError(f"cannot remove {path}: {error.strerror}") from error
        del self._entries[intervention.id]

    def _reload(self) -> None:
        """Synchronize the entries with the directory, parsing only the files that have changed."""
        if self._directory is None:
            return
        entries: dict[int, Intervention] = {}
        signatures: dict[int, object] = {}
        for intervention_id, path in sorted(_list_files(self._directory).items()):
            # Another process may remove a file after it is listed.
            with wrap_read_errors(path, "intervention"), suppress(FileNotFoundError):
                signatures[intervention_id] = signature = get_file_signature(path)
                is_unchanged = signature == self._file_signatures.get(intervention_id)
                cached = self._entries.get(intervention_id) if is_unchanged else None
                entries[intervention_id] = cached or _read_intervention(path, intervention_id)
        self._entries, self._file_signatures = entries, signatures

    def _get_path(self, intervention: Intervention) -> Path | None:
        return self._directory and self._directory / f"{_FILE_PREFIX}{intervention.id}.json"


def _list_files(directory: Path) -> dict[int, Path]:
    """Return the intervention files in `directory`, by the id in their names."""
    paths = directory.glob(f"{_FILE_PREFIX}*.json")
    return {int(digits): path for path in paths if (digits := path.stem.removeprefix(_FILE_PREFIX)).isdecimal()}


def _read_intervention(path: Path, intervention_id: int) -> Intervention:
    intervention = validate_model(Intervention, read_json(path))
    # The file name overrides the stored id, so that a file copied from another directory can be renumbered.
    return intervention.model_copy(update={"id": intervention_id})

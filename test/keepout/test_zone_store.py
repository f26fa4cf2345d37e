import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whynot import NeverGo
from whynot.errors import FileAccessError, FileFormatError, InvalidInputError
from whynot.io import locking
from whynot.keepout.regions import KeepoutZone

DEFAULT_ZONE = KeepoutZone(name="zone-1", places=[(0, 0)], radius=0.5)
STAIRS_POLYGON = [(6, 0), (7, 0), (7, 3), (6, 3)]


@pytest.fixture
def zones_path(tmp_path):
    """A file that holds `DEFAULT_ZONE`, in a directory that the store created."""
    NeverGo(path := tmp_path / "new" / "zones.json").add(place=(0, 0))
    return path


def test_add_persists_zone(zones_path):
    assert list(NeverGo(zones_path)) == [DEFAULT_ZONE]


def test_add_keeps_zone_added_by_other_store(tmp_path):
    first_store, second_store = NeverGo(tmp_path), NeverGo(tmp_path)
    first_store.add("stairs", polygon=STAIRS_POLYGON)
    second_store.add(place=(0, 0))
    assert [zone.name for zone in NeverGo(tmp_path)] == ["stairs", "zone-1"]


def test_lift_keeps_zone_added_by_other_store(tmp_path):
    store = NeverGo(tmp_path)
    store.add("stairs", polygon=STAIRS_POLYGON)
    NeverGo(tmp_path).add(place=(0, 0))
    store.lift("stairs")
    assert list(NeverGo(tmp_path)) == [DEFAULT_ZONE]


def test_refresh_loads_removal_of_last_zone(zones_path):
    store = NeverGo(zones_path)
    NeverGo(zones_path).lift("zone-1")
    store.refresh()
    assert list(store) == []


def test_add_with_duplicate_name_raises(zones_path):
    with pytest.raises(InvalidInputError, match="'zone-1'"):
        NeverGo(zones_path).add("zone-1", place=(1, 1))


def test_lift_with_unknown_name_raises(zones_path):
    with pytest.raises(InvalidInputError, match="'stairs'"):
        NeverGo(zones_path).lift("stairs")


def test_store_with_file_in_other_frame_raises(zones_path):
    with pytest.raises(FileFormatError, match=r"'map'.*'odom'"):
        NeverGo(zones_path, frame="odom")


@pytest.mark.parametrize(
    ("overrides", "expected_name"),
    [
        ({"zones": [{"name": "both", "polygon": STAIRS_POLYGON, "places": [[0, 0]]}]}, "polygon"),
        ({"version": 2}, "'version'"),
    ],
)
def test_store_with_invalid_file_raises(zones_path, overrides, expected_name):
    zones_path.write_text(json.dumps(json.loads(zones_path.read_text()) | overrides))
    with pytest.raises(FileFormatError, match=expected_name):
        NeverGo(zones_path)


def test_store_reads_file_from_windows_editor(tmp_path):
    zone = {"name": "Büro\xa02", "places": [[1, 2]], "radius": 1}
    text = json.dumps({"version": 1, "frame": "map", "zones": [zone]}, indent=2, ensure_ascii=False)
    (tmp_path / "zones.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert list(NeverGo(tmp_path / "zones.json")) == [KeepoutZone(**zone)]


def test_store_with_directory_uses_its_zones_file(zones_path):
    assert list(NeverGo(zones_path.parent)) == [DEFAULT_ZONE]


def test_add_with_unwritable_file_raises_without_adding(tmp_path):
    (tmp_path / "file").touch()
    store = NeverGo(tmp_path / "file" / "zones.json")
    with pytest.raises(FileAccessError):
        store.add(place=(0, 0))
    assert not len(store)


def test_add_with_concurrent_writers_loses_no_change(tmp_path):
    path = tmp_path / "zones.json"
    (link := tmp_path / "link.json").symlink_to(path)

    def edit_zones(writer_path):
        store = NeverGo(writer_path)
        retained_names = []
        for index in range(10):
            retained_names.append(store.add(place=(index, 0)).name)
            store.lift(store.add(place=(index, 1)).name)
        return retained_names

    with ThreadPoolExecutor() as pool:
        expected_names = [name for names in pool.map(edit_zones, [path, path, link]) for name in names]
    assert sorted(zone.name for zone in NeverGo(path)) == sorted(expected_names)


def test_add_with_lock_timeout_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "_LOCK_TIMEOUT_S", 0.01)
    with locking.lock_file(tmp_path / "zones.json"), pytest.raises(FileAccessError):
        NeverGo(tmp_path / "zones.json").add(place=(0, 0))


@given(st.lists(st.sampled_from(["stairs", "stairs-2", "stairs-3", "x" * 80]), min_size=1, max_size=6))
def test_lift_with_duplicate_names_removes_only_first(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("zones") / "zones.json"
    stored_zones = [{"name": name, "places": [[index, 0]], "radius": 1} for index, name in enumerate(names)]
    path.write_text(json.dumps({"version": 1, "frame": "map", "zones": stored_zones}))

    NeverGo(path).lift(names[0])

    remaining_zones = list(NeverGo(path))
    assert [zone.places[0][0] for zone in remaining_zones] == list(range(1, len(names)))
    assert set(names) - {names[0]} <= {zone.name for zone in remaining_zones}

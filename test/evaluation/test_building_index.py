import pytest

from whynot.errors import FileFormatError
from whynot.evaluation.building_index import get_building_names

INDEX = "map,split,building\ntest/a1.yaml,test,Main Library\ntest/a2.yaml,test,Main Library\ntest/b.yaml,test,Annex\n"
MAPS = ("test/a1.yaml", "test/a2.yaml", "test/b.yaml", "test/unlisted.yaml")


def get_groups(directory, index_text, maps=MAPS):
    (directory / "index.csv").write_bytes(index_text.encode())
    paths = [str(directory / name) for name in maps]
    buildings = get_building_names(paths)
    return [buildings[path] for path in paths]


@pytest.mark.parametrize(
    "index_text",
    [
        INDEX,
        "\ufeff" + INDEX.replace("\n", "\r\n"),
        INDEX.replace("map,split,building", "Map,Split,BUILDING"),
        INDEX.replace(",", " , ").replace("\n", " \n"),
        INDEX.replace(",", ";"),
        INDEX.replace(",", "\t"),
        INDEX.replace("/", "\\"),
        INDEX.replace("test/", "C:\\Maps\\Test\\"),
        INDEX.replace("test/", "").replace(".yaml", ""),
        INDEX.replace(",test,", ",,").replace("\n", ",,\n,,,\n\n"),
        INDEX.replace("a2.yaml,test,Main Library", 'A2.yaml,test, "main\N{NO-BREAK SPACE}library"'),
        "Floor plans, 2026\n\n" + INDEX,
    ],
)
def test_get_building_names_ignores_formatting(tmp_path, index_text):
    assert get_groups(tmp_path, index_text) == ["Main Library", "Main Library", "Annex", "unlisted"]


@pytest.mark.parametrize(
    ("index_text", "expected_pattern"),
    [
        (INDEX.replace("Annex", ""), "line 4 .*'building'"),
        (INDEX.replace("test/a2.yaml", " "), "line 3 .*'map'"),
        (INDEX.replace("Annex", "Annex, north"), "line 4"),
        (INDEX.replace("building", "site"), "'map'.*'building'"),
        (INDEX.replace("split", "Building"), "'building'"),
        (INDEX + "test/b.yaml,test,Gym\n", "'Annex' .*line 4.* and 'Gym' .*line 5"),
    ],
)
def test_get_building_names_rejects_ambiguous_index(tmp_path, index_text, expected_pattern):
    with pytest.raises(FileFormatError, match=expected_pattern):
        get_groups(tmp_path, index_text)


def test_get_building_names_distinguishes_maps_with_same_file_name(tmp_path):
    maps = "east/map.yaml", "west/map.yaml", "north/map2.yaml", "south/map2.yaml"
    groups = get_groups(tmp_path, "map,building\neast/map.yaml,East\nwest/map.yaml,West\n", maps)
    assert groups[:2] == ["East", "West"]
    assert len(set(groups)) == 4


def test_get_building_names_matches_decomposed_accents(tmp_path):
    assert get_groups(tmp_path, "map,building\n\u00e9tage.yaml,Annex\n", ["e\u0301tage.yaml"]) == ["Annex"]


def test_get_building_names_reads_no_index_for_generated_worlds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "index.csv").write_text("title,author\n")
    assert get_building_names(["building:3"]) == {"building:3": "building:3"}

import cv2
import numpy as np
import pytest
from support.cli_runner import run_cli
from support.maps import get_cell_value

import whynot
from whynot.errors import ConfigError
from whynot.mapping.grid import FREE, OCCUPIED
from whynot.prior.plan_image import PlanFrame, ReferencePoint, convert_plan_image

# The picture has 50 pixels to a meter, and the map's x axis points up it.
FRAME = PlanFrame(ReferencePoint((200, 500), (0, 0)), ReferencePoint((200, 100), (8, 0)))
REFERENCE_OPTIONS = ("--first", "200", "500", "0", "0", "--second", "200", "100", "8", "0")


def draw_plan():
    """Draw two rooms with a door between them and an exit, as a fire-escape plan does."""
    image = np.full((700, 1000, 3), 240, np.uint8)
    cv2.rectangle(image, (100, 100), (900, 600), (30, 30, 30), 10)
    cv2.line(image, (500, 100), (500, 600), (30, 30, 30), 8)
    image[300:350, 490:510] = image[300:390, 90:110] = 240
    cv2.ellipse(image, (500, 300), (50, 50), 0, 0, 90, (30, 30, 30), 1)
    cv2.line(image, (500, 300), (550, 300), (30, 30, 30), 1)
    cv2.arrowedLine(image, (800, 330), (150, 330), (40, 150, 0), 12, tipLength=0.03)
    cv2.putText(image, "12", (700, 200), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 4)
    return image


@pytest.mark.parametrize(
    ("pixel", "expected_value"),
    [
        pytest.param((500, 200), OCCUPIED, id="wall"),
        pytest.param((30, 30), OCCUPIED, id="outside"),
        pytest.param((500, 330), FREE, id="route_through_door"),
        pytest.param((535, 335), FREE, id="door_swing"),
        pytest.param((709, 192), FREE, id="lettering"),
        pytest.param((200, 500), FREE, id="room_with_exit"),
    ],
)
def test_convert_plan_image_keeps_only_walls_and_outside(pixel, expected_value):
    assert get_cell_value(convert_plan_image(draw_plan(), FRAME, 0.08), FRAME.pixel_to_world(pixel)) == expected_value


def test_convert_plan_image_with_transparent_background_gives_same_map():
    image = draw_plan()
    transparent = np.dstack([np.where(image == 240, 0, image), 255 * (image[..., 0] != 240)]).astype(np.uint8)
    assert (convert_plan_image(transparent, FRAME, 0.08).cells == convert_plan_image(image, FRAME, 0.08).cells).all()


def test_convert_plan_image_without_walls_raises():
    with pytest.raises(ConfigError, match="--min-wall"):
        convert_plan_image(draw_plan(), FRAME, 0.5)


@pytest.mark.parametrize("second", [((205, 500), (8, 0)), ((200, 100), (0, 0)), ((200, 100), (8000, 0))])
def test_plan_frame_with_degenerate_references_raises(second):
    with pytest.raises(ConfigError, match="reference points"):
        PlanFrame(ReferencePoint((200, 500), (0, 0)), ReferencePoint(*second))


def test_floor_plan_command_writes_map_and_prints_goal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("escape.jpg", draw_plan())

    output = run_cli("floor-plan", "escape.jpg", *REFERENCE_OPTIONS, "--goal", "700", "400", "--out", "plan.yaml")

    assert "x: 2.00, y: -10.00" in output
    assert [get_cell_value(whynot.load_map("plan.yaml"), point) for point in ((2, -10), (6, -6))] == [FREE, OCCUPIED]


def test_floor_plan_command_never_overwrites_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("plan.png", draw_plan())
    with pytest.raises(whynot.WhynotError, match=r"plan\.png"):
        run_cli("floor-plan", "plan.png", *REFERENCE_OPTIONS, "--out", "plan.yaml", "--overwrite")
    assert (cv2.imread("plan.png") == draw_plan()).all()

"""The report's behavior in headless Chromium."""

import itertools
import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from support.browser import (
    LAPTOP_SIZE,
    PHONE_SIZE,
    expect,
    find_undrawn_changes,
    get_center,
    is_unobscured,
    launch_chromium,
    open_page,
)
from support.cli_runner import run_cli
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Decision, Navigator, Recorder, Recording, Settings, inspection, save_report, why_not
from whynot.estimation.protocol import View
from whynot.explaining.explanation import runner_up
from whynot.explaining.templates import format_change_label
from whynot.planning.decision import Advice, QuestionRecord
from whynot.recording.events import InterventionEvent, OutcomeEvent
from whynot.recording.trip_file import RecordedFrame
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.episodes import Episode
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap, draw_episodes
from whynot.visualization.pages import render_page

MARKUP_FILE_NAME = "<!--<script> <img src=x onerror=alert(1)> &amp; {{ 7*7 }} \" ' é"
MARKUP_TEXT = f"</script>{MARKUP_FILE_NAME}"
SHORT_LAPTOP_SIZE = {"width": 1366, "height": 650}
GOAL_OFFSET_M = 7.5  # Straight ahead of the robot, in `rotated_report`.
QUESTION = QuestionRecord(
    number=1,
    question=f"Q{MARKUP_TEXT}",
    why=f"W{MARKUP_TEXT}",
    options=(0, 1),
    answer=MARKUP_TEXT,
    reply=f"R{MARKUP_TEXT}",
)


class Report(NamedTuple):
    path: Path
    last_decision: Decision


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_report(browser):
    """Open a report, and fail the test if the page logs, throws, shows a dialog or makes a request."""
    with open_page(browser) as page:

        def navigate(report, fragment="", size=LAPTOP_SIZE):
            page.set_viewport_size(size)
            page.goto(report.path.as_uri() + fragment)
            page.locator("#current-map img").wait_for(state="attached")
            return page

        yield navigate


@pytest.fixture(scope="module")
def building_report(tmp_path_factory):
    """The first 12 m of a trip through a building."""
    path = tmp_path_factory.mktemp("building") / "a.trip"
    navigator = Navigator(estimator="geometric", weighed_subgoals=6, recorder=Recorder(path, pictures=True))
    drive_episode(Episode(map="building:1", start=(8.6, 42.2), goal=(8.8, 1.6)), navigator, max_distance_m=12)
    return make_report(path, pictures=True)


@pytest.fixture(scope="module")
def rotated_report(tmp_path_factory):
    """A rotated corridor far from the origin, with a camera that faces left."""
    grid = grid_from_ascii(CORRIDOR, origin=(500_000.0, -30.0, 1.2))

    def to_world(x, y):
        return grid.cell_to_world((y / grid.resolution - 0.5, x / grid.resolution - 0.5))

    x, y, _ = CORRIDOR_POSE
    pose, goal = (*to_world(x, y), 1.2), to_world(x + GOAL_OFFSET_M, y)
    view = View(np.zeros((128, 512, 3), np.uint8), (*pose[:2], 1.2 + math.pi / 2))
    path = record_one_frame(tmp_path_factory.mktemp("rotated") / "a.trip", grid=grid, pose=pose, goal=goal, view=view)
    return make_report(path, pictures=True)


@pytest.fixture(scope="module")
def question_report(tmp_path_factory):
    """Seven decisions, with an answered question at 2 and an unanswered one at 5, whose map was dropped."""
    grid, path = grid_from_ascii(CORRIDOR), tmp_path_factory.mktemp("questions") / "a.trip"
    decision, recorder = Navigator(estimator="geometric").decide(grid, CORRIDOR_POSE, (15, 6)), Recorder(path)
    advice = (Advice(words=MARKUP_TEXT, decision=1, subgoals=(0,), odds=9),)
    questions = {2: QUESTION, 5: QUESTION.model_copy(update={"number": 2, "answer": None})}
    for decision_id in range(7):
        fields = {
            "id": decision_id,
            "pose": (CORRIDOR_POSE[0] + 0.3 * (decision_id > 3), *CORRIDOR_POSE[1:]),
            "exchange": questions.get(decision_id),
            "advice": advice if decision_id >= 2 else (),
        }
        recorder.add_frame(Settings(), RecordedFrame(decision.model_copy(update=fields), grid))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE moments SET map = NULL WHERE rowid = 5")
    return make_report(path)


@pytest.fixture(scope="module")
def maze_trip(tmp_path_factory):
    """The recording of 3 m through a maze, and the attribution for the last decision's runner-up."""
    path = tmp_path_factory.mktemp("maze") / "a.trip"
    navigator = Navigator(estimator="maze", recorder=Recorder(path, pictures=True))
    drive_episode(next(draw_episodes([], "maze", 1, radius=0.22, seed=1)), navigator, max_distance_m=3)
    decision = Recording(path).last_frame.decision
    return path, inspection.evidence(inspection.Scene.of(navigator, decision), why_not(decision, runner_up(decision)))


@pytest.fixture(scope="module", params=[["--pictures"], []], ids=["with_pictures", "without_pictures"])
def saliency_report(request, maze_trip):
    """The report, and whether it includes panoramas."""
    path, _ = maze_trip
    run_cli("report", path, "--evidence", "--estimator", "maze", "--overwrite", *request.param)
    return Report(path.with_suffix(".html"), Recording(path).last_frame.decision), bool(request.param)


def drive_episode(episode, navigator, max_distance_m):
    robot = GridRobot(TraversabilityMap(load_world(episode.map), 0.22), episode, RobotConfig())
    run_episode(robot, NavigatorAgent(navigator), max_distance_m=max_distance_m)


def record_one_frame(path, *, grid=None, pose=CORRIDOR_POSE, goal=(15, 6), view=None, **decision_fields):
    grid = grid or grid_from_ascii(CORRIDOR)
    decision = Navigator(estimator="geometric").decide(grid, pose, goal).model_copy(update=decision_fields)
    Recorder(path, pictures=True).add_frame(Settings(), RecordedFrame(decision, grid, view))
    return path


def make_report(recording_path, **options):
    save_report(recording_path, recording_path.with_suffix(".html"), **options)
    return Report(recording_path.with_suffix(".html"), Recording(recording_path).last_frame.decision)


def make_runner_up_fragment(decision):
    return f"#decision={decision.id}&subgoal={runner_up(decision)}"


def decode_screenshot(png, flags):
    return cv2.imdecode(np.frombuffer(png, np.uint8), flags)


def count_free_pixels(page):
    requested_url = page.locator("#current-map").evaluate("layer => layer.requestedUrl")
    expect(page.locator("#current-map img")).to_have_attribute("src", requested_url)
    pixels = decode_screenshot(page.locator("#viewport").screenshot(), cv2.IMREAD_COLOR)
    return np.count_nonzero(pixels.min(2) == 255)


def click_list_badge(page, subgoal_id):
    page.locator(f"#lists button[data-subgoal='{subgoal_id}']").dispatch_event("click")


def expect_decision(page, decision_id):
    expect(page.locator("#frame-label strong")).to_have_text(f"Decision {decision_id}")


def test_slider_click_updates_map_and_panorama(open_report, building_report):
    page = open_report(building_report)
    initial_pixel_count = count_free_pixels(page)
    initial_panorama_url = page.locator("#panorama-image img").get_attribute("src")
    box = page.locator("#slider").bounding_box()

    page.mouse.click(box["x"] + box["width"] - 1, box["y"] + 20)

    expect_decision(page, building_report.last_decision.id)
    expect(page.locator("#panorama-image img")).not_to_have_attribute("src", initial_panorama_url)
    assert count_free_pixels(page) > 1.3 * initial_pixel_count


def test_arrow_and_home_keys_change_frame(open_report, building_report):
    last_id = building_report.last_decision.id
    page = open_report(building_report, f"#decision={last_id}")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#frame-label strong")).not_to_have_text(f"Decision {last_id}")
    page.keyboard.press("Home")
    expect_decision(page, 0)


def test_space_key_plays_to_last_frame_and_stops(open_report, building_report):
    page = open_report(building_report)
    page.keyboard.press(" ")
    expect_decision(page, building_report.last_decision.id)
    expect(page.locator("#play")).to_have_attribute("aria-label", "Play")


def test_list_badge_click_shows_summary_and_then_text(open_report, building_report):
    decision = building_report.last_decision
    page = open_report(building_report, f"#decision={decision.id}")
    assert page.locator("#candidates .badge").all_text_contents() == list(map(str, decision.order))
    assert decision.set_aside
    for subgoal_id in decision.ids:
        click_list_badge(page, subgoal_id)
        explanation = why_not(decision, subgoal_id)
        assert page.locator("#explanation > p").all_text_contents()[:2] == [explanation.summary, explanation.text]


def test_map_badge_click_updates_url(open_report, building_report):
    decision = building_report.last_decision
    page = open_report(building_report, f"#decision={decision.id}")
    page.click(f"#overlay .badge[data-subgoal='{runner_up(decision)}']")
    expect(page).to_have_url(building_report.path.as_uri() + make_runner_up_fragment(decision))


def test_url_with_subgoal_shows_changes_and_both_plans(open_report, building_report):
    decision = building_report.last_decision
    explanation = why_not(decision, runner_up(decision))
    page = open_report(building_report, make_runner_up_fragment(decision))
    change_labels = page.locator(".change-label text:not(.heading)").all_text_contents()
    assert page.locator("#explanation-text").text_content() == explanation.text
    assert explanation.changes
    assert sorted(change_labels) == sorted(map(format_change_label, explanation.changes))
    for kind, order in ("actual", explanation.order), ("counterfactual", explanation.counterfactual.order):
        expect(page.locator(f"#overlay .planned-path.{kind}")).to_have_count(1)
        assert page.locator(f".plan.{kind} .badge").all_text_contents() == list(map(str, order[:5]))


def test_escape_key_closes_explanation(open_report, building_report):
    page = open_report(building_report, make_runner_up_fragment(building_report.last_decision))
    page.keyboard.press("Escape")
    expect(page.locator("#overlay .counterfactual, #explanation-text")).to_have_count(0)


def test_phone_layout_has_no_overlap_or_overflow(open_report, building_report):
    page = open_report(building_report, make_runner_up_fragment(building_report.last_decision), PHONE_SIZE)
    expect(page.locator("#overlay .badge:is(.chosen, .queried)")).to_have_count(2)
    labels = page.locator("#overlay .face, .change-label rect")
    boxes = labels.evaluate_all("elements => elements.map(element => element.getBoundingClientRect())")
    for pair in itertools.combinations(boxes, 2):
        assert any(a["right"] <= b["left"] or a["bottom"] <= b["top"] for a, b in itertools.permutations(pair))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_SIZE["width"]


@pytest.mark.parametrize("size", [LAPTOP_SIZE, PHONE_SIZE], ids=["laptop", "phone"])
def test_rotated_map_after_zoom_and_drag_aligns_with_markers(open_report, rotated_report, size):
    page = open_report(rotated_report, size=size)
    robot, goal = page.locator(".robot circle"), page.locator("#overlay .goal")
    initial_center = get_center(robot)
    initial_px_per_m = (get_center(goal) - initial_center) / GOAL_OFFSET_M  # Complex: it includes the direction.

    page.mouse.move(initial_center.real, initial_center.imag)
    page.mouse.wheel(0, -200)
    page.mouse.down()
    page.mouse.move(initial_center.real + 20, initial_center.imag - 10, steps=2)
    page.mouse.up()

    pixels = decode_screenshot(page.screenshot(), cv2.IMREAD_GRAYSCALE)
    px_per_m = (get_center(goal) - get_center(robot)) / GOAL_OFFSET_M
    assert abs(get_center(robot) - initial_center - (20 - 10j)) < 2
    assert abs(px_per_m) > 1.2 * abs(initial_px_per_m)
    # Both are behind the robot and to its right.
    wall, floor = (get_center(robot) + px_per_m * offset_m for offset_m in (-1.5 + 1j, -1.5 + 0.55j))
    assert pixels[round(wall.imag), round(wall.real)] < 100
    assert pixels[round(floor.imag), round(floor.real)] == 255


@pytest.mark.parametrize("size", [LAPTOP_SIZE, PHONE_SIZE], ids=["laptop", "phone"])
def test_panorama_marks_goal_at_its_bearing(open_report, rotated_report, size):
    page = open_report(rotated_report, size=size)
    box = page.locator("#panorama-image").bounding_box()
    x_fraction = (get_center(page.locator("#bearings .goal")).real - box["x"]) / box["width"]
    assert x_fraction == pytest.approx(0.75, abs=0.01)


def test_markup_in_names_is_shown_as_text(open_report, tmp_path):
    path = record_one_frame(tmp_path / f"{MARKUP_FILE_NAME}.trip", subgoals=(), between=(), no_way=MARKUP_TEXT)
    page = open_report(make_report(path, other_paths={MARKUP_TEXT: [(0, 0), (3, 4)]}))
    assert page.locator("h1").text_content() == MARKUP_FILE_NAME
    assert page.title().startswith(MARKUP_FILE_NAME)
    for selector in "header dl", "#map .legend", "#explanation .summary":
        assert MARKUP_TEXT in page.locator(selector).text_content()
    expect(page.locator("img:not([src^='data:']), #panorama")).to_have_count(0)


def test_content_security_policy_blocks_external_image(browser, rotated_report, tmp_path):
    load_image = """url => new Promise(resolve => {
        addEventListener("securitypolicyviolation", event => resolve(event.effectiveDirective));
        Object.assign(new Image(), {onload: () => resolve("loaded"), src: url});
    })"""
    cv2.imwrite(str(tmp_path / "external.png"), np.zeros((1, 1), np.uint8))
    with browser.new_page() as page:
        page.goto(rotated_report.path.as_uri())
        assert page.evaluate(load_image, (tmp_path / "external.png").as_uri()) == "img-src"


def test_question_pin_click_shows_dialogue_as_text(open_report, question_report):
    page = open_report(question_report, f"#decision=0&subgoal={question_report.last_decision.order[0]}")
    pins, question = page.locator("#pins button"), page.locator(".question")
    expect(pins).to_have_count(2)
    expect(question).to_have_count(0)

    pins.first.click()

    expect_decision(page, 2)
    expected_texts = [QUESTION.question, QUESTION.why, f"Answer: {MARKUP_TEXT}", QUESTION.reply]
    assert question.locator("p").all_text_contents() == expected_texts
    assert pins.first.get_attribute("title") == f"Question 1: {QUESTION.question}"
    expect(page.locator("img:not([src^='data:'])")).to_have_count(0)


def test_question_without_map_is_shown_at_next_frame(open_report, question_report):
    page = open_report(question_report)
    page.locator("#pins button").last.click()
    expect_decision(page, 6)
    expect(page.locator(".question .advice")).to_have_text("No answer")


def test_active_advice_is_shown_as_text(open_report, tmp_path):
    advice = (Advice(words=MARKUP_TEXT, decision=0, subgoals=(0,), odds=9),)
    page = open_report(make_report(record_one_frame(tmp_path / "a.trip", advice=advice)))
    assert page.locator(".advice").text_content() == f"Told earlier: {MARKUP_TEXT}"


def test_reachable_goal_with_invalid_url_shows_arrival_path(open_report, tmp_path):
    report = make_report(record_one_frame(tmp_path / "a.trip", goal=(7.0, 1.25)))
    page = open_report(report, "#decision=nonsense&subgoal=99")
    expect(page.locator("#explanation .summary")).to_contain_text(f"{report.last_decision.arrival_distance:.1f} m")
    expect(page.locator("#overlay .planned-path.actual")).to_have_count(1)


def test_saliency_aligns_with_map_and_has_panorama_only_with_pictures(open_report, maze_trip, saliency_report):
    (_, attribution), (report, has_panoramas) = maze_trip, saliency_report
    page = open_report(report, make_runner_up_fragment(report.last_decision))
    expect(page.locator("#saliency figcaption")).to_contain_text(attribution.text)
    expect(page.locator("#saliency img")).to_have_count(int(has_panoramas))
    expect(page.locator("#map-saliency img")).to_be_visible()
    heatmap_box, map_box = (page.locator(f"#{layer} img").bounding_box() for layer in ("map-saliency", "current-map"))
    assert heatmap_box == pytest.approx(map_box, abs=map_box["width"] / min(attribution.map_heat.shape))


def test_subgoal_without_saliency_shows_command(open_report, saliency_report):
    report, _ = saliency_report
    costs_m = report.last_decision.cost_if_first
    page = open_report(report, make_runner_up_fragment(report.last_decision))
    click_list_badge(page, max(costs_m, key=costs_m.get))
    expect(page.locator("#explanation code")).to_contain_text("--evidence")
    expect(page.locator("#map-saliency")).to_be_hidden()


def read_payload(page):
    return json.loads(page.locator("#trip").text_content())


def record_frames(path, frame_fields, events=(), views=None):
    """Record the corridor's decision once for each dict of `frame_fields`. `views` are by decision id."""
    grid, recorder = grid_from_ascii(CORRIDOR), Recorder(path, pictures=True)
    decision = Navigator(estimator="geometric").decide(grid, CORRIDOR_POSE, (15, 6))
    for decision_id, fields in enumerate(frame_fields):
        frame_decision = decision.model_copy(update={"id": decision_id, **fields})
        recorder.add_frame(Settings(), RecordedFrame(frame_decision, grid, (views or {}).get(decision_id)))
    for event in events:
        recorder.add_event(event)
    return path


def press_tab_until(page, selector):
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab never reaches {selector}")


@pytest.mark.parametrize(
    ("size", "zoom_count"),
    [(PHONE_SIZE, 0), (SHORT_LAPTOP_SIZE, 0), (LAPTOP_SIZE, 5)],
    ids=["phone", "short_laptop", "zoomed"],
)
def test_every_change_of_every_answer_is_drawn(open_report, building_report, size, zoom_count):
    page, changed_answer_count = open_report(building_report, size=size), 0
    for _ in range(zoom_count):
        page.keyboard.press("+")
    for frame in read_payload(page)["frames"]:
        expect_decision(page, frame["decision_id"])
        for subgoal in frame["subgoals"]:
            if changes := subgoal["explanation"]["changes"]:
                click_list_badge(page, subgoal["id"])
                assert find_undrawn_changes(page, changes, check_table=size is not PHONE_SIZE) == []
                changed_answer_count += 1
        page.keyboard.press("ArrowRight")
    assert changed_answer_count > 10


def test_changes_without_room_on_map_are_listed_over_it(open_report, building_report, tmp_path):
    payload = read_payload(open_report(building_report))
    frame = payload["frames"][-1]
    changes = [
        {"subgoal": subgoal_id, "property": name, "before": 0.5, "after": 0.6, "label": f"{name}: 12.3 m, not 45.6 m"}
        for subgoal_id in frame["order"]
        for name in ("p_success", "success_cost", "exploration_cost")
    ]
    frame["subgoals"][1]["explanation"]["changes"] = changes
    (tmp_path / "dense.html").write_text(render_page("report", trip=payload))
    fragment = f"#decision={frame['decision_id']}"
    page = open_report(building_report._replace(path=tmp_path / "dense.html"), fragment, PHONE_SIZE)

    click_list_badge(page, frame["order"][1])

    expect(page.locator("#change-list li")).to_have_count(len(frame["order"]))
    assert find_undrawn_changes(page, changes, check_table=False) == []


def test_badge_tap_on_phone_shows_map_and_summary(open_report, building_report):
    decision = building_report.last_decision
    page = open_report(building_report, f"#decision={decision.id}", PHONE_SIZE)
    page.tap(f"#overlay .badge[data-subgoal='{runner_up(decision)}']")
    assert is_unobscured(page.locator("#explanation-summary"))
    expect(page.locator("#viewport")).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("size", [LAPTOP_SIZE, PHONE_SIZE], ids=["laptop", "phone"])
def test_space_on_subgoal_button_opens_answer_and_escape_returns_focus(open_report, building_report, size):
    page = open_report(building_report, size=size)
    press_tab_until(page, "#candidates tr:nth-child(3) button")
    subgoal_id = page.locator(":focus").text_content()

    page.keyboard.press(" ")
    expect(page.locator("#explanation:focus h2")).to_have_text(f"Why not Subgoal {subgoal_id}?")
    expect(page.locator("#play")).to_have_attribute("aria-label", "Play")

    page.keyboard.press("Escape")
    expect(page.locator("#candidates :focus")).to_have_text(subgoal_id)
    assert is_unobscured(page.locator(":focus"))


def test_focus_on_replaced_button_stays_in_panel(open_report, building_report):
    page = open_report(building_report)
    press_tab_until(page, ".query")
    page.keyboard.press("End")
    expect_decision(page, building_report.last_decision.id)
    expect(page.locator("aside :focus")).to_have_count(1)


def test_shift_tab_through_scrolled_table_never_hides_focus(open_report, building_report):
    page = open_report(building_report, f"#decision={building_report.last_decision.id}", {"width": 900, "height": 520})
    page.locator("#excluded button").last.focus()
    assert page.locator("#lists").evaluate("lists => lists.scrollTop") > 50
    for _ in range(page.locator("#lists button").count() - 1):
        page.keyboard.press("Shift+Tab")
        assert is_unobscured(page.locator("#lists :focus"))


@pytest.mark.parametrize(("focus_selector", "key"), [("#viewport", "ArrowRight"), ("#play", "Shift+ArrowRight")])
def test_arrow_key_pans_map_without_changing_frame(open_report, building_report, focus_selector, key):
    page = open_report(building_report)
    initial_center = get_center(page.locator(".robot circle"))
    page.focus(focus_selector)
    page.keyboard.press(key)
    assert get_center(page.locator(".robot circle")) - initial_center == pytest.approx(-40, abs=1)
    expect_decision(page, 0)


def test_opening_and_closing_answer_keeps_zoomed_view(open_report, building_report):
    page = open_report(building_report, f"#decision={building_report.last_decision.id}")
    for _ in range(5):
        page.keyboard.press("+")
    robot = page.locator(".robot circle")
    expect(robot).not_to_be_in_viewport()
    initial_center = get_center(robot)
    page.click(".query >> nth=0")
    page.click("#close")
    assert get_center(robot) == initial_center


@pytest.mark.parametrize("container", ["#overlay", "#candidates"])
def test_long_press_during_playback_opens_answer(open_report, building_report, container):
    page = open_report(building_report)
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.click("#play")
    page.hover(f"{container} .badge.chosen")
    page.mouse.down()
    page.clock.run_for(600)  # Two frames of playback.
    page.mouse.up()
    expect(page.locator("#explanation-summary")).to_be_visible()
    expect_decision(page, 0)


@pytest.mark.parametrize(
    ("events", "path_end", "expected_text"),
    [
        ([OutcomeEvent(state="succeeded")], None, "The robot arrived at the goal."),
        ([], (7.0, 1.25), "The robot arrived at the goal."),
        ([], None, "The recording ends"),
        ([OutcomeEvent(state="canceled")], None, "The trip was cancelled."),
        ([OutcomeEvent(state="failed", reason=MARKUP_TEXT)], None, f"The robot gave up: {MARKUP_TEXT}."),
    ],
    ids=["recorded_arrival", "inferred_arrival", "unknown", "canceled", "failed"],
)
def test_last_frame_states_outcome(open_report, tmp_path, events, path_end, expected_text):
    arrival_fields = {"subgoals": (), "between": (), "goal": (7.0, 1.25), "arrival": (7.0, 1.25)}
    recording_path = record_frames(tmp_path / "a.trip", [{}, arrival_fields], events)
    page = open_report(make_report(recording_path, path=path_end and [CORRIDOR_POSE[:2], path_end]))
    expect(page.locator("#explanation")).not_to_contain_text(expected_text)
    page.keyboard.press("End")
    expect(page.locator("#explanation")).to_contain_text(expected_text)


def test_baseline_on_same_path_is_visible_and_described(open_report, tmp_path):
    path = [CORRIDOR_POSE[:2], (7.0, 1.25)]
    recording_path = record_frames(tmp_path / "a.trip", [{}], [OutcomeEvent(state="succeeded")])
    options = {"other_paths": {"Baseline": path}, "path_descriptions": {"Baseline": MARKUP_TEXT}}
    page = open_report(make_report(recording_path, path=path, **options))
    pixels = decode_screenshot(page.locator("#viewport").screenshot(), cv2.IMREAD_COLOR).astype(int)
    for color_bgr in (0x8A, 0x47, 0xB5), (0xE9, 0xB4, 0x56):  # The baseline's path, and the robot's.
        assert np.count_nonzero(np.abs(pixels - color_bgr).max(2) < 20) > 50
    expect(page.locator("#map .legend")).to_contain_text(f"Baseline: {MARKUP_TEXT}")


def test_crowded_pins_on_phone_each_open_their_own_question(open_report, tmp_path):
    questions = [QUESTION.model_copy(update={"number": number}) for number in range(1, 15)]
    page = open_report(
        make_report(record_frames(tmp_path / "a.trip", [{"exchange": question} for question in questions])),
        size=PHONE_SIZE,
    )
    for index, question in enumerate(questions):
        pin = page.locator("#pins button").nth(index)
        pin.scroll_into_view_if_needed()
        page.touchscreen.tap((center := get_center(pin)).real, center.imag)
        expect(page.locator(".question h3")).to_have_text(f"The robot's question {question.number}")
        assert is_unobscured(page.locator(".question .summary"))


def test_intervention_pin_opens_first_affected_decision(open_report, tmp_path):
    event = InterventionEvent(id=4, decision=2, subgoal=1, text=MARKUP_TEXT)
    page = open_report(make_report(record_frames(tmp_path / "a.trip", [{}] * 6, [event])))
    expect(page.locator("header dl")).to_contain_text("Interventions1")
    page.focus("#pins button")
    page.keyboard.press(" ")
    expect_decision(page, 3)
    expected_texts = ["The operator accepted the answer about Subgoal 1.", MARKUP_TEXT]
    assert page.locator(".intervention p").all_text_contents() == expected_texts


@pytest.mark.parametrize(("offset_m", "expected_image_count"), [(0.5, 1), (4.0, 0)])
def test_frame_without_panorama_shows_earlier_one_if_near(open_report, tmp_path, offset_m, expected_image_count):
    views = {
        0: View(np.zeros((128, 512, 3), np.uint8), CORRIDOR_POSE),
        1: View(np.full((128, 512, 3), 200, np.uint8), (CORRIDOR_POSE[0] + offset_m, *CORRIDOR_POSE[1:])),
    }
    page = open_report(make_report(record_frames(tmp_path / "a.trip", [{}] * 3, views=views), pictures=True))
    first_url = page.locator("#panorama-image img").get_attribute("src")
    page.keyboard.press("End")
    expect(page.locator(f"#panorama-image img[src='{first_url}']")).to_have_count(0)
    expect(page.locator("#panorama-image img")).to_have_count(expected_image_count)


@pytest.mark.parametrize(
    ("fragment", "expected_text"),
    [
        ("#decision=1&subgoal=0", "omits decision 1, so it shows decision 0"),
        ("#decision=0&subgoal=99", "no Subgoal 99"),
    ],
)
def test_link_to_missing_item_shows_notice_until_next_frame(open_report, question_report, fragment, expected_text):
    page = open_report(question_report, fragment)
    expect(page.locator("#notice")).to_contain_text(expected_text)
    page.keyboard.press("End")
    expect(page.locator("#notice")).to_be_hidden()

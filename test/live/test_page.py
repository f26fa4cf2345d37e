"""The live page in headless Chromium, on the demo's simulated robot."""

import math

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
from support.live_api import serve_demo_robot

from whynot import Recording

MARKUP_TEXT = "<img src=x onerror=alert(1)>"


class Operator:
    """Uses the page by mouse, by touch or by keyboard alone."""

    def __init__(self, page, device):
        self.page, self.device = page, device

    def activate(self, selector):
        locator = self.page.locator(selector).first
        if self.device == "keyboard":
            expect(locator).to_be_enabled()
            for _ in range(60):
                if locator.evaluate("element => element === document.activeElement"):
                    return self.page.keyboard.press(" ")
                self.page.keyboard.press("Tab")
            pytest.fail(f"Tab never reaches {selector}")
        return locator.tap() if self.device == "touch" else locator.click()

    def select_map_point(self, right_steps, down_steps):
        """Select the point that is this many 40-pixel steps from the center of the view."""
        if self.device == "keyboard":
            keys = ["ArrowRight"] * right_steps + ["ArrowDown"] * down_steps
            reverse_keys = ["ArrowLeft"] * right_steps + ["ArrowUp"] * down_steps
            for key in [*keys, "Enter", *reverse_keys]:
                self.page.keyboard.press(key)
            return
        point = get_center(self.page.locator("#viewport")) + 40 * complex(right_steps, down_steps)
        (self.page.touchscreen.tap if self.device == "touch" else self.page.mouse.click)(point.real, point.imag)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, client):
    with open_page(browser, client.url) as page:
        load_page(page, client)
        yield page


@pytest.fixture(params=["mouse", "touch", "keyboard"])
def operator(request, page):
    page.set_viewport_size(PHONE_SIZE if request.param == "touch" else LAPTOP_SIZE)
    return Operator(page, request.param)


def load_page(page, client):
    page.goto(client.link)
    page.locator("#current-map img").wait_for(state="attached")


def record_commands(page):
    """Return a list that receives the name of each command that the page sends."""
    names = []
    page.on("request", lambda request: request.method == "POST" and names.append(request.url.rpartition("/")[2]))
    return names


def test_link_token_leaves_address_bar_and_survives_reload(page, client):
    assert page.url == client.url
    page.reload()
    expect(page.locator("#state")).to_have_text("Paused")


def test_page_without_token_shows_no_robot(browser, client):
    with open_page(browser, client.url) as page:
        page.goto(client.url)
        expect(page.locator("#state")).to_have_text("No access")
        expect(page.locator(".robot")).to_have_count(0)


def test_subgoals_beyond_important_ones_appear_on_request(page, client):
    subgoal_count = len(client.get_state()["decision"]["subgoals"])
    assert page.locator("#lists .badge").count() <= 4 < subgoal_count
    page.check("#show-all")
    expect(page.locator("#lists .badge")).to_have_count(subgoal_count)


@pytest.mark.parametrize("size", [LAPTOP_SIZE, PHONE_SIZE], ids=["laptop", "phone"])
def test_every_change_of_every_answer_is_drawn(page, client, size):
    page.set_viewport_size(size)
    page.check("#show-all")
    change_count = 0
    for subgoal_id in client.get_state()["decision"]["order"]:
        explanation = client.run_command("why_not", subgoal=subgoal_id, decision=0)["explanation"]
        page.locator(f"#lists button[data-subgoal='{subgoal_id}']").dispatch_event("click")
        expect(page.locator("#explanation-text")).to_have_text(explanation["text"])
        expect(page.locator("#explanation > p").first).to_have_text(explanation["summary"])
        assert find_undrawn_changes(page, explanation["changes"], check_table=size is LAPTOP_SIZE) == []
        assert is_unobscured(page.locator("#explanation-summary"))
        change_count += len(explanation["changes"])
    assert change_count > 3


def test_accept_after_confirmation_changes_choice_and_undo_reverts_it(operator, page, client, tmp_path):
    subgoal_id = page.locator(".query").first.get_attribute("data-subgoal")
    for selector in ".query", "[data-action=accept]", "#confirm":
        operator.activate(selector)
    expect(page.locator("#explanation h2")).to_have_text(f"Heading for Subgoal {subgoal_id}")
    assert [event.subgoal for event in Recording(tmp_path / "live-demo-1.trip").read_events()] == [int(subgoal_id)]
    for selector in "[data-action=undo]", "#confirm":
        operator.activate(selector)
    client.wait_for_state(lambda state: not state["interventions"])


def test_goal_after_confirmation_is_at_selected_point(operator, page, client):
    operator.activate("#goal-tool")
    operator.select_map_point(1, 0)
    preview_center = get_center(page.locator(".draft-point"))
    robot_center, goal_center = (get_center(page.locator(f"#overlay {name}")) for name in (".robot circle", ".goal"))
    state = client.get_state()
    robot, goal = (complex(x, -y) for x, y, *_ in (state["pose"], state["goal"]))  # The pixels' y axis points down.
    expected_goal = robot + (preview_center - robot_center) * (goal - robot) / (goal_center - robot_center)

    operator.activate("#confirm")

    new_goal = client.wait_for_state(lambda state: state["trip"] == 2)["goal"]
    assert math.dist(new_goal, (expected_goal.real, -expected_goal.imag)) < 0.1
    expect(page.locator("#goal-tool")).to_have_attribute("aria-pressed", "false")


def test_zone_is_added_with_name_as_text_and_removed_after_confirmation(operator, page, client):
    operator.activate("#zone-tool")
    for corner in (1, 0), (2, 0), (2, 1):
        operator.select_map_point(*corner)
    page.fill("#zone-name", MARKUP_TEXT)
    operator.activate("#add-zone")
    expect(page.locator("#zones .item span")).to_have_text(MARKUP_TEXT)
    assert len(client.get_state()["zones"][0]["outline"]) == 3
    for selector in "[data-action=removeZone]", "#confirm":
        operator.activate(selector)
    expect(page.locator("#overlay .zone:not(.draft)")).to_have_count(0)


def test_resume_moves_robot_and_pause_and_cancel_need_no_confirmation(operator, page, client):
    robot = page.locator(".robot")
    initial_transform = robot.get_attribute("transform")
    for selector in "#resume", "#confirm":
        operator.activate(selector)
    expect(robot).not_to_have_attribute("transform", initial_transform)
    page.locator("#diagnostics").scroll_into_view_if_needed()
    assert is_unobscured(page.locator("#pause")) and is_unobscured(page.locator("#cancel"))
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    operator.activate("#pause")
    expect(page.locator("#state")).to_have_text("Paused")
    operator.activate("#cancel")
    client.wait_for_state(lambda state: state["goal"] is None)


def test_stray_and_repeated_input_sends_no_motion_command(page):
    command_names = record_commands(page)
    page.click(".query >> nth=0")
    page.locator("#explanation-summary").wait_for()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)
    page.dblclick("#viewport", position={"x": 30, "y": 30})
    page.dblclick("#pause")
    for selector in "#resume", "[data-action=accept]":
        page.click(selector)
        page.mouse.click((center := get_center(page.locator("#confirm"))).real, center.imag)  # Before it is armed.
        for _ in range(4):
            page.keyboard.press("Enter")
        page.keyboard.press("Escape")
    page.evaluate("fetch('api/state').then(response => response.status)")  # Follows any earlier request.
    assert command_names == ["why_not", "pause", "pause"]


def test_drag_with_goal_tool_selects_no_goal(page):
    page.click("#goal-tool")
    page.mouse.move(300, 300)
    page.mouse.down()
    page.mouse.move(340, 300, steps=2)
    page.mouse.up()
    expect(page.locator("#confirmation")).to_be_hidden()


def test_long_press_while_decisions_arrive_opens_answer(page, client):
    client.run_command("resume")
    page.hover(".query >> nth=0")
    page.mouse.down()
    decision_id = client.get_state()["decision"]["decision_id"]
    with page.expect_response(lambda response: response.json().get("decision", {}).get("decision_id", 0) > decision_id):
        pass
    page.mouse.up()
    expect(page.locator("#explanation-summary")).to_be_visible()


def test_lost_connection_is_shown_and_dismisses_confirmation_until_it_returns(page):
    page.click("#resume")
    page.context.set_offline(True)
    expect(page.locator("#state")).to_have_text("Disconnected")
    expect(page.locator("#notice")).to_contain_text("may still be moving")
    expect(page.locator("#confirmation")).to_be_hidden()
    expect(page.locator("#resume")).to_be_disabled()
    page.click("#pause")
    expect(page.locator("#message.error")).to_contain_text("may not have received")

    page.context.set_offline(False)
    expect(page.locator("#state")).to_have_text("Paused")


@pytest.mark.parametrize(("device", "size"), [("touch", PHONE_SIZE), ("keyboard", LAPTOP_SIZE)])
def test_question_after_unclear_reply_is_answered_by_option(browser, scenario, tmp_path, device, size):
    with (
        serve_demo_robot(scenario, tmp_path, is_paused=False, questions=1, ask="first") as (client, _),
        open_page(browser, client.url) as page,
    ):
        operator = Operator(page, device)
        page.set_viewport_size(size)
        load_page(page, client)
        question = client.wait_for_state(lambda state: state["question"])["question"]
        expect(page.locator("#reply")).to_be_editable()
        expect(page.locator("#reply")).to_be_visible()
        page.locator("#reply").press_sequentially("0 - ish")
        expect(page.locator("#reply")).to_have_value("0 - ish")  # These keys do not zoom the map.
        page.keyboard.press("Enter")
        operator.activate("#confirm")
        expect(page.locator("#question-text")).not_to_contain_text(question["why"])
        for selector in "#question-options button:nth-child(2)", "#confirm":
            operator.activate(selector)
        expect(page.locator("#explanation .advice")).to_have_text(f"Told earlier: Subgoal {question['option_ids'][1]}")

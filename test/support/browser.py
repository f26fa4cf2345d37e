"""Headless Chromium, and checks of what a person can see in the trip report or the live page."""

import shutil
from contextlib import contextmanager

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

LAPTOP_SIZE = {"width": 1280, "height": 720}
PHONE_SIZE = {"width": 390, "height": 720}

_IS_UNOBSCURED_SCRIPT = """element => {
    const {left, right, top, bottom} = element.getBoundingClientRect();
    const points = [top + 1, bottom - 1].map(y => [(left + right) / 2, y]);
    return points.every(point => element.contains(document.elementFromPoint(...point)));
}"""
_FIND_UNDRAWN_CHANGES_SCRIPT = """([changes, checkTable]) => {
    const getBox = element => element.getBoundingClientRect();
    const isInside = (inner, outer) => inner.width > 0 && inner.left >= outer.left - 1 && inner.top >= outer.top - 1
        && inner.right <= outer.right + 1 && inner.bottom <= outer.bottom + 1;
    const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const select = selector => [...document.querySelectorAll(selector)];
    const screen = new DOMRect(0, 0, innerWidth, innerHeight);
    const covers = select(".change-label, #overlay .badge, #zoom, header");
    const isOnMap = ({subgoal, label}) => select(".change-label, #change-list li").some(element =>
        element.querySelector(".heading, b").textContent.trim() === `Subgoal ${subgoal}`
        && element.textContent.includes(label)
        && [screen, getBox(document.getElementById("viewport"))].every(box => isInside(getBox(element), box))
        && (element.matches("li")
            || !covers.some(other => other !== element && overlaps(getBox(other), getBox(element))))
    );
    const columns = {p_success: 2, success_cost: 4, exploration_cost: 5};
    const isInTable = ({subgoal, property}) =>
        select(`tr[data-subgoal="${subgoal}"] > :nth-child(${columns[property]}) mark`).some(mark =>
            [screen, getBox(document.getElementById("lists"))].every(box => isInside(getBox(mark), box)));
    return changes.filter(change => !isOnMap(change) || (checkTable && !isInTable(change)));
}"""


@contextmanager
def launch_chromium():
    if not (executable_path := shutil.which("chromium")):
        pytest.skip("needs `chromium` on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable_path)


@contextmanager
def open_page(browser, server_url=None):
    """Yield a page with a touchscreen. Fail if it throws, logs, shows a dialog or requests another server's URL.

    Chromium logs each failed request, which tests of a server provoke.
    """
    page, unexpected_events = browser.new_page(has_touch=True, viewport=LAPTOP_SIZE), []

    def record_request(request):
        if not (request.url.startswith(("data:", server_url or "data:")) or request.is_navigation_request()):
            unexpected_events.append(request)

    def record_log(message):
        if not (server_url and message.text.startswith("Failed to load resource")):
            unexpected_events.append(message)

    for event_name in "pageerror", "dialog":
        page.on(event_name, unexpected_events.append)
    page.on("console", record_log)
    page.on("request", record_request)
    with page:
        yield page
    assert unexpected_events == []


def get_center(locator):
    """Return the element's center in pixels, as x + iy."""
    box = locator.evaluate("element => element.getBoundingClientRect()")
    return complex(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def is_unobscured(locator):
    """Return whether the element is on the screen from its top to its bottom, with nothing over it."""
    return locator.evaluate(_IS_UNOBSCURED_SCRIPT)


def find_undrawn_changes(page, changes, *, check_table):
    """Return the `changes` that cannot be read on the map or, with `check_table`, in the table, without scrolling."""
    return page.evaluate(_FIND_UNDRAWN_CHANGES_SCRIPT, [changes, check_table])

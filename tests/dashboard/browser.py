"""A real Chromium, for the tests and the benchmark."""

import json
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "Chromium is not installed: run scripts/setup"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


def figure_of(answer):
    return json.loads(re.search(r'<script type="application/json">(.+?)</script>', answer.raise_for_status().text)[1])


def sign_in(page, token):
    """From any page, and back to it."""
    page.get_by_role("link", name="Sign in", exact=True).first.click()
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()


def open_as(page, live, path, token=None):
    """Signed in, as the admin unless a token is given."""
    page.request.post(f"{live.url}/sign-in", form={"token": token or live.admin_token}, max_redirects=0)
    page.goto(live.url + path)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def line_markers(page):
    return page.locator(".series .scatterlayer .trace:has(.point)").first.locator(".point")


def wait_for_charts(page):
    page.locator(".chart[data-drawn]").first.wait_for()
    page.locator(".chart:not([data-drawn])").first.wait_for(state="detached")


def point_at(page, marker, hover=""):
    """Moves the mouse onto a chart's marker, which itself takes no events, and returns where that is."""
    marker.scroll_into_view_if_needed()
    box = marker.bounding_box()
    position = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*position)
    page.locator(".hovertext", has_text=hover).first.wait_for()
    return position

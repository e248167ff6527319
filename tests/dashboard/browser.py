"""A real Chromium, for the tests and the benchmark."""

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


def sign_in(page, token):
    """From any page, and back to it."""
    page.get_by_role("link", name="Sign in", exact=True).first.click()
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()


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

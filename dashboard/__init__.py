"""The dashboard: pages on the service's app, and the self-contained report, which needs none of the service."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI


def mount(app: "FastAPI") -> None:
    """Adds the pages to an app from `create_app`, before it is served."""
    from kernwatch.dashboard.pages.site import add_pages

    add_pages(app)

from playwright.sync_api import expect

from tests.dashboard.browser import open_as, press
from tests.dashboard.reports import MARKUP
from tests.service.fleet.test_pools import Autoscaler


def test_slurms_reason_is_on_the_jobs_page_and_the_fleets_and_a_pool_can_be_forgotten(live, repository, page):
    autoscaler, reason = Autoscaler(live), f"Slurm job 7 is pending ({MARKUP})."
    autoscaler.says()
    autoscaler.worker().leave()
    job = live.submit(live.project(repository))
    autoscaler.says(pending=1, message=reason)
    open_as(page, live, f"/jobs/{job}")
    expect(page.get_by_role("main")).to_contain_text(f"Waiting for a worker. Pool gpu: {reason}")

    page.goto(f"{live.url}/fleet")
    for text in (reason, "1 task waiting · 1 worker pending, 0 running", "Simulated GPU"):
        expect(page.get_by_role("main")).to_contain_text(text)
    press(page, "Forget gpu")
    press(page, "Forget the pool")
    expect(page.get_by_role("main")).to_contain_text("No worker has registered")

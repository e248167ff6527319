"""A tuning job, from the form to the variants page."""

from playwright.sync_api import expect

from tests.dashboard.browser import sign_in, wait_for_charts
from tests.dashboard.test_jobs import real_worker
from tests.repositories import Repository
from tests.workers import scale


def test_a_search_is_ordered_in_the_form_and_shown_with_its_progress(live, page, tmp_path):
    repository = Repository(tmp_path / "repository")
    body = f"{scale.slow('STEPS')} if (STEPS == 1) y[i] = 0;"
    repository.commit(scale.files(body=body, axes={"steps": [400, 1, 20, 300]}), "Add scale")
    project = live.project(repository)
    page.goto(f"{live.url}/jobs?project={project}")
    page.get_by_role("link", name="New job").click()
    sign_in(page, live.token("submit"))
    page.get_by_label("Head").fill("main")
    page.get_by_label("Base").fill("main")
    page.get_by_label("Threshold").fill("20")
    page.get_by_label("Variants to try").fill("0")
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("Give 1 or more")
    page.get_by_label("Variants to try").fill("10")
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("no base")
    page.get_by_label("Base").fill("")
    page.get_by_role("button", name="Submit").click()
    with real_worker(live):
        expect(page.locator("#state .badge")).to_contain_text("done")

    (winner,) = page.request.get(f"{page.url.replace('/jobs/', '/api/v1/jobs/')}/report").json()["winners"]
    assert (winner["variant"], winner["verdict"], winner["evaluations"]) == ({"steps": 20}, "faster", 4)
    page.locator("#state").get_by_role("link", name="scale").click()
    expect(page.locator("[data-search]")).to_contain_text("steps=20")
    expect(page.locator("[data-search]")).to_contain_text("4 of 4 variants")
    wait_for_charts(page)
    live.settle()
    assert page.request.get(f"{live.url}/api/v1/projects/{project}/series").json()["items"] == []

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import sign_in, wait_for_charts
from tests.dashboard.reports import MARKUP, variant_results
from tests.service.simulated import CPU, result


@contextmanager
def real_worker(live):
    command = [Path(sys.executable).with_name("kernwatch"), "worker", "--server", live.url, "--backend", "c"]
    settings = {"KERNWATCH_TOKEN": live.token("worker"), "KERNWATCH_MEASURE_CEILINGS": "false"}
    with subprocess.Popen(command, env=os.environ | settings) as worker:
        try:
            yield
        finally:
            worker.terminate()


def test_from_the_form_to_a_finished_job(live, page, repository):
    page.goto(f"{live.url}/jobs?project={live.project(repository)}")
    page.get_by_role("link", name="New job").click()
    sign_in(page, live.token("submit"))
    page.get_by_label("Head").fill("main")
    page.get_by_label("Base").fill(" main~1 ")
    page.get_by_label("c", exact=True).check()
    page.get_by_role("button", name="Submit").click()

    expect(page.locator("#state .badge")).to_contain_text("queued")
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#state .badge")).to_contain_text("queued")
    with real_worker(live):
        expect(page.locator("#state .badge")).to_contain_text("done")
    expect(page.get_by_role("heading", level=1)).to_have_text("1 slower")
    wait_for_charts(page)
    page.locator("#slower .row summary").click()
    expect(page.locator(".row .chart[data-drawn] .barlayer .trace")).to_have_count(2)
    page.get_by_role("link", name="Link to this result").click()
    expect(page.get_by_role("row", name="Code size")).to_be_visible()
    page.get_by_role("link", name="Fleet").click()
    expect(page.get_by_text("from 1 comparison")).to_be_visible()


@pytest.mark.parametrize(("role", "trusted"), [("submit", False), ("admin", True)])
def test_a_benchmark_program_is_named_in_the_form(live, page, repository, role, trusted):
    live.worker(devices=[CPU.model_copy(update={"backend": "command"})], sandboxed=True)
    page.goto(f"{live.url}/projects/{live.project(repository)}/jobs/new")
    sign_in(page, live.token(role))
    page.get_by_label("Head").fill("main")
    page.get_by_text("A benchmark program").click()
    page.get_by_label("Program").fill("build/bench --quick")
    page.get_by_label("Command that builds it").fill("make bench")
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("either a format")
    page.get_by_label("Its output").select_option("google-benchmark")
    page.get_by_role("button", name="Submit").click()

    expect(page.locator("#state .badge")).to_contain_text("queued")
    job = live.job(page.url.rpartition("/")[2])
    suite = {name: value for name, value in job["options"]["suite"].items() if value}
    assert suite == {"command": "build/bench --quick", "format": "google-benchmark", "build": "make bench"}
    assert job["trusted"] == trusted


def test_results_arrive_without_closing_what_is_open(live, page, repository):
    worker = live.worker()
    job = live.submit(live.project(repository), base="main~1")
    task = worker.claim()
    slower = {"verdict": "slower", "interval": (0.1, 0.3), "samples_ns": [1, 2], "base_samples_ns": [1, 1]}
    worker.send(task, "results", [result(task, change=0.2, **slower)])
    page.goto(f"{live.url}/jobs/{job}")
    page.locator(".row summary").press("Enter")
    expect(page.locator(".row .chart[data-drawn]")).to_be_visible()

    worker.send(task, "finish", [result(task, case={"n": MARKUP}, status="wrong", message=MARKUP)])
    expect(page.get_by_role("heading", level=1)).to_have_text("1 wrong, 1 slower")
    expect(page.locator("#failed .said")).to_have_text(MARKUP)
    expect(page.locator("#slower .row .barlayer .trace")).to_have_count(2)
    expect(page.locator("#slower .row summary")).to_be_focused()


def test_a_large_comparison_is_paged_and_filtered_by_address(live, page, repository):
    worker = live.worker(lambda task: [result(task, case={"n": n}) for n in range(300)])
    job = live.submit(live.project(repository), base="main~1")
    worker.drain()
    page.goto(f"{live.url}/jobs/{job}")
    expect(page.locator(".row:visible")).to_have_count(0)
    page.get_by_role("heading", name="Unchanged").click()
    expect(page.locator(".row")).to_have_count(50)
    page.get_by_role("link", name="Next rows").click()
    expect(page.locator(".row .values").first).to_have_text("n=50")

    page.get_by_role("searchbox").fill("n=299")
    page.keyboard.press("Enter")
    expect(page.locator(".row:visible .values")).to_have_text(["n=299"])
    assert "q=n%3D299" in page.url


def test_variants_come_from_the_latest_job_without_a_base(live, reader, repository):
    name = live.project(repository)
    assert "Measure the variants" in reader.get(f"/projects/{name}/variants").text
    times = iter([1.5, 0.5])
    worker = live.worker(lambda _: variant_results({(1, "a"): 1, (4, "a"): next(times)}, device=CPU.name))
    first, _ = live.submit(name), live.submit(name)
    worker.drain()
    live.submit(name, base="main~1")

    assert "−50.0%" in reader.get(f"/projects/{name}/variants").text
    assert "+50.0%" in reader.get(f"/projects/{name}/variants", params={"job": first}).text
    assert reader.get(f"/projects/{live.project()}/variants", params={"job": first}).status_code == 404

"""What a page says is true, and an action does what it shows."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

from kernwatch.reports.models import Gap
from kernwatch.reports.unmatched import Unmatched
from kernwatch.service.jobs import waiting
from tests.dashboard.browser import open_as, press
from tests.dashboard.reports import variant_results
from tests.repositories import scale_benchmark
from tests.service.history.lab import BROKEN, unpaired
from tests.service.simulated import CPU, result


def test_a_comparison_says_what_a_filter_left_out_and_measures_the_commits_shown(live, page, repository):
    repository.commit(scale_benchmark("other"))
    shown = repository.commit({})
    name = live.project(repository)
    worker = live.worker(lambda task: [result(task)] * task.options.wants_benchmark(task.folders.path))
    live.submit(name, base="main~1", options={"benchmarks": ["scale"]})
    worker.drain()
    open_as(page, live, f"/projects/{name}/compare?base=main~1&head=main")
    expect(page.get_by_role("heading", level=1)).to_have_text("1 same, of the part that was measured")
    expect(page.get_by_role("listitem")).to_contain_text(["other: No paired run", "only benchmarks scale"])

    newest = repository.commit({})
    press(page, "Measure everything")
    expect(page.locator("#state .commits dd").first).to_contain_text(shown[:10])
    page.go_back()
    expect(page.locator(".commits dd").first).to_contain_text(newest[:10])


def test_a_stored_failure_names_its_cause_and_its_job(live, lab, page):
    tip = lab.commit(BROKEN)
    _, job = lab.run(None, lab.first), lab.run(None, tip)
    page.goto(f"{live.url}/projects/{lab.name}/compare?base={lab.first}&head={tip}")
    page.locator(".row summary", has_text="no such type").click()
    page.get_by_role("link", name=f"job #{job}").click()
    page.wait_for_url(f"**/jobs/{job}/results/*")


def test_variants_come_from_the_latest_whole_run_on_the_default_branch(live, page, repository):
    name, times = live.project(repository), {(1, "a"): 1, (4, "a"): 0.5}
    worker = live.worker(lambda task: variant_results(times, device=CPU.name)[: 1 if task.options.variants else 2])
    repository.git("checkout", "--quiet", "-b", "side")
    repository.commit({})
    repository.git("checkout", "--quiet", "main")
    whole, some = live.submit(name), live.submit(name, options={"variants": ["unroll=1"]})
    live.submit(name, "side")
    worker.drain()
    live.settle()

    page.goto(f"{live.url}/projects/{name}/variants")
    expect(page.locator(".title p")).to_contain_text([f"From job #{whole}"])
    expect(page.locator(".winner")).to_contain_text("−50.0%")
    page.goto(f"{page.url}?job={some}")
    press(page, "Show")
    page.wait_for_url("**benchmark=*")
    expect(page.locator(".title p")).to_contain_text([f"From job #{some}"])
    expect(page.get_by_text("measured only some variants")).to_be_visible()


@pytest.mark.parametrize(
    ("found", "listed", "cause"),
    [
        ([], "No kernel matched", "The case filter n=7 matches no case. The cases are: n=1, n=2."),
        ([Gap(reason="KeyError: 'n'", benchmark="scale", error=True)], "1 broken benchmark", "KeyError: 'n'"),
    ],
)
def test_a_job_that_measured_nothing_says_why(live, page, repository, found, listed, cause):
    name, worker = live.project(repository), live.worker()
    live.submit(name, options={"cases": ["n=7"]})
    worker.send(worker.claim(), "finish", found, progress={"unmatched": Unmatched(stage="case", names=["n=1", "n=2"])})
    page.goto(f"{live.url}/jobs?project={name}")
    expect(page.locator("#queue td")).to_contain_text(["nothing measured", listed])
    page.locator("#queue a.name").click()
    expect(page.get_by_role("listitem")).to_contain_text([cause])
    page.get_by_role("link", name="Edit and run again").click()
    expect(page.get_by_label("Cases", exact=True)).to_have_value("n=7")


def test_a_waiting_job_says_what_for(live, reader, repository, monkeypatch):
    name = live.project(repository)
    first = live.submit(name)
    assert f"<code>kernwatch worker --server {live.url}</code>" in reader.get(f"/jobs/{first}").text
    assert "0 of 0" not in reader.get("/jobs").text
    worker = live.worker(name="bench-1")
    second = live.submit(name)
    monkeypatch.setattr(waiting, "QUIET_S", -1)
    assert "bench-1 did not ask for the next task" in reader.get(f"/jobs/{first}").text
    worker.claim()
    assert "bench-1 fell silent" in reader.get(f"/jobs/{first}").text
    assert "bench-1 must first finish" in reader.get(f"/jobs/{second}").text
    monkeypatch.setattr(waiting, "QUIET_S", 3600)
    assert "bench-1 fell silent" not in reader.get(f"/jobs/{first}").text


def test_a_filter_takes_a_value_whole_and_the_export_follows_it(live, lab, page):
    lab.cases = [64, 640, 6400]
    job = lab.run(lab.first, lab.commit(1000))
    page.goto(f"{live.url}/jobs/{job}?q=n%3D64")
    expect(page.locator(".row .values")).to_have_text(["n=64"])

    def exported():
        answer = page.request.get(live.url + page.get_by_role("link", name="Export CSV").get_attribute("href"))
        return {row["case"] for row in csv.DictReader(answer.text().splitlines())}

    page.goto(f"{live.url}/projects/{lab.name}/series?q=n%3D640")
    assert exported() == {'{"n": 640}'}
    page.get_by_role("link", name="scale").click()
    page.wait_for_url("**/series/*")
    assert exported() == {'{"n": 640}'}


def test_back_does_not_show_a_private_page_after_signing_out(live, page):
    name = live.project(public=False)
    open_as(page, live, f"/projects/{name}")
    assert page.request.get(f"{live.url}/api/v1/projects/{name}").headers["cache-control"] == "no-store"
    press(page, "Sign out")
    expect(page.get_by_role("link", name="Sign in", exact=True)).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Not found")


def test_every_cell_of_the_heat_map_is_on_a_phones_screen(live, lab, phone):
    for device in ("NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3", "Xeon Platinum 8480+"):
        values = [1000] * 12 + [1500 if "Xeon" in device else 1000] * 12
        lab.store(unpaired(values, "FusedMultiHeadAttentionBackwardWithDropoutAndBias", device=device))
    phone.goto(f"{live.url}/projects/{lab.name}")
    expect(phone.locator(".heat .cell.slower")).to_have_count(1)
    edges = [box["x"] + box["width"] for cell in phone.locator(".heat .cell").all() if (box := cell.bounding_box())]
    assert (len(edges), max(edges) <= 390) == (3, True)


@pytest.mark.parametrize(
    "name", ["nightly-build-2024-05-{:02}", "{:02}-release-candidate-linux", "nightly-build-{:02}-linux-x86_64"]
)
def test_long_names_of_commits_stay_apart_on_the_axis(lab, reader, name):
    lab.store([each._replace(commit=name.format(at)) for at, each in enumerate(unpaired([1000] * 24))])
    text = reader.get(f"/projects/{lab.name}/series/{lab.items('/series')[0]['id']}").text
    labels = json.loads(re.search(r'"ticktext":(\[.+?\])', text)[1])
    assert (len(set(labels)), max(map(len, labels)) <= 13) == (8, True)


def test_a_job_is_not_offered_again_where_the_form_would_change_it(live, reader, repository):
    name, worker = live.project(repository), live.worker()
    jobs = [live.submit(name, **fields) for fields in ({}, {"trusted": False}, {"options": {"cache": "cold"}})]
    worker.drain()
    assert ["Edit and run again" in reader.get(f"/jobs/{job}").text for job in jobs] == [True, False, False]

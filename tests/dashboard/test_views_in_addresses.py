"""No view and no typed text is lost, and no mistake is a dead end."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import line_markers, open_as, point_at, press, sign_in, wait_for_charts
from tests.service.history.lab import unpaired
from tests.service.simulated import result


def series_path(lab):
    return f"/projects/{lab.name}/series/{lab.items('/series')[0]['id']}"


def test_a_zoom_and_two_quickly_picked_points_come_back_from_the_address(live, lab, page):
    page.clock.set_fixed_time(1_800_000_000)  # Plotly then takes any two clicks for a double click.
    lab.store(unpaired([1000] * 80))
    page.goto(live.url + series_path(lab))
    wait_for_charts(page)
    end = point_at(page, line_markers(page).nth(47), "c47")
    point_at(page, line_markers(page).nth(40), "c40")
    page.mouse.down()
    page.mouse.move(end[0] + 3, end[1], steps=3)
    page.mouse.up()
    expect(page).to_have_url(re.compile("from=c40&to=c47"))
    press(page, "Pick two points")
    for place in (42, 45):
        page.mouse.click(*point_at(page, line_markers(page).nth(place), f"c{place}"))
    expect(page.get_by_label("Later commit")).to_have_value("c45")

    press(page, "Compare")
    page.wait_for_url("**/compare?*")
    page.go_back()
    expect(page.locator(".xtick").first).to_have_text("c40")
    page.goto(page.url)
    expect(page.locator(".xtick").first).to_have_text("c40")
    expect(page.locator(".shapelayer path")).to_have_count(2)
    assert [page.get_by_label(name).input_value() for name in ("Earlier commit", "Later commit")] == ["c42", "c45"]


@pytest.mark.parametrize("pause_ms", [0, 500])
def test_two_taps_pick_two_points(live, lab, phone, pause_ms):
    lab.store(unpaired([1000] * 6))
    phone.goto(live.url + series_path(lab))
    wait_for_charts(phone)
    phone.get_by_role("button", name="Pick two points").tap()
    for place, field in ((1, "Earlier commit"), (4, "Later commit")):
        box = line_markers(phone).nth(place).bounding_box()
        phone.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(phone.get_by_label(field)).to_have_value(f"c{place}")
        phone.wait_for_timeout(pause_ms)
    expect(phone.get_by_label("Earlier commit")).to_have_value("c1")


def test_rows_arrive_while_the_filter_is_typed_in(live, page, repository):
    worker = live.worker()
    job = live.submit(live.project(repository), base="main~1")
    task = worker.claim()
    worker.send(task, "results", [result(task)])
    page.goto(f"{live.url}/jobs/{job}")
    page.get_by_role("searchbox").press_sequentially("sca")
    worker.send(task, "finish", [result(task, case={"n": 2})])
    expect(page.locator(".row")).to_have_count(2)
    page.keyboard.type("le")
    expect(page.get_by_role("searchbox")).to_have_value("scale")


def test_a_job_form_outlasts_signing_in_and_is_a_new_job_after_back(live, page, repository):
    page.goto(f"{live.url}/projects/{live.project(repository)}/jobs/new")
    page.get_by_label("Head").fill("main")
    page.get_by_label("Cases", exact=True).fill("n=64")
    page.get_by_label("c", exact=True).check()
    sign_in(page, live.token("submit"))
    jobs = []
    for _ in range(2):
        press(page, "Submit")
        expect(page.locator("#state")).to_contain_text("Only backends c and cases n=64")
        jobs.append(live.job(page.url.rpartition("/")[2])["head"])
        repository.commit({})
        page.go_back()
    assert jobs == [repository.git("rev-parse", name) for name in ("main~2", "main~1")]


def test_a_refused_action_comes_back_on_its_page(live, lab, page):
    tip = lab.commit(1300)
    job = lab.run(lab.first, tip)
    open_as(page, live, series_path(lab))
    for base, head, reason in (("mian", tip, "mian"), (tip, lab.first, "")):
        page.get_by_label("Earlier commit").fill(base)
        page.get_by_label("Later commit").fill(head)
        press(page, "Bisect")
        expect(page.get_by_role("alert")).to_contain_text(reason)
        expect(page.get_by_label("Earlier commit")).to_have_value(base)
        assert f"{series_path(lab)}?" in page.url

    page.goto(f"{live.url}/projects/{lab.name}/compare?base=mian&head=main")
    press(page, "Order a paired run")
    expect(page.get_by_role("alert")).to_contain_text("no commit 'mian'")
    page.goto(f"{live.url}/projects/{lab.name}/compare?base={tip}&head={lab.first}")
    page.get_by_role("link", name="Swap them").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("1 slower")

    job = live.submit(lab.name)
    live.api.post(f"/jobs/{job}/cancel")
    page.goto(f"{live.url}/jobs/{job}")
    expect(page.locator("#state").get_by_text("Cancelled on request.")).to_have_count(1)
    live.api.post(f"/jobs/{job}/retry")
    press(page, "Retry")
    expect(page.get_by_role("alert")).to_contain_text("is queued")
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()


def test_an_error_page_leads_back(live, lab, reader):
    before = f"/projects/{lab.name}/series?q=x"
    for path in ("/jobs/987654", f"/projects/{lab.name}/series/1?last=0", "/jobs/1/retry"):
        text = reader.get(path, headers={"Referer": live.url + before}).text
        assert (f'href="{before}">Go back' in text, "Input should" in text) == (True, False)
    assert "Go back" not in reader.get("/jobs/987654", headers={"Referer": "http://127.0.0.1:1/"}).text


def test_overlays_that_cannot_be_drawn_are_named(lab, reader):
    for number in range(7):
        lab.store(unpaired([1000] * 3, start=10 * (number == 1), device=f"device {number}"))
    first, *others = (series["id"] for series in lab.items("/series"))
    text = reader.get(f"/projects/{lab.name}/series/{first}", params={"overlay": others}).raise_for_status().text
    assert "Only the first 5 of the 6" in text
    assert "at any of these commits: device 1." in text

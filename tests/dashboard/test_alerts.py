"""Alerts, failures, their triage and their bisections, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import figure_of, sign_in, wait_for_charts
from tests.service.history.lab import BROKEN, unpaired

STEP = [100] * 12 + [150] * 12


@pytest.fixture
def visit(live, lab, page):
    """Opens one of the project's pages, signed in."""
    page.goto(f"{live.url}/projects/{lab.name}/alerts")
    sign_in(page, live.token("submit", lab.name))
    return lambda path="": page.goto(f"{live.url}/projects/{lab.name}{path}")


def test_recent_change_is_the_step_wherever_it_lies_and_from_zero_is_no_percentage(lab, page, visit):
    for back in (3, 19, 20):
        lab.store(unpaired([100] * (60 - back) + [130] * back, f"back{back}"))
    lab.store(unpaired([0] * 48 + [12] * 12, "leaks", unit="count"))
    visit()
    assert [series["recent_change"] for series in lab.items("/series")] == [pytest.approx(0.3)] * 3 + [None]
    expect(page.locator(".heat .cell .toned")).to_contain_text(["+30.0%"] * 3 + ["from 0"])
    page.locator(".alert", has_text="0 → 12").get_by_role("link").click()
    wait_for_charts(page)
    expect(page.locator("#alert")).to_contain_text("0 → 12")
    expect(page.locator("main")).not_to_contain_text("100.0%")

    lab.store(unpaired([0] * 12, "leaks", start=60, unit="count"))
    page.reload()
    expect(page.locator("#alert .badge")).to_contain_text("closed")
    expect(page.locator("#triage button")).to_have_text(["Save note"])


def test_acknowledge_all_changes_only_what_the_list_stood_for(lab, page, visit):
    lab.store(row for n in range(4) for row in unpaired(STEP, case={"n": n}))
    for alert in lab.items("/alerts")[2:]:
        lab.call("PATCH", f"/alerts/{alert['id']}", {"state": "dismissed", "note": "known"})
    visit("/alerts")
    lab.store(unpaired(STEP, case={"n": 4}))
    page.get_by_label("Note").fill("seen")
    page.get_by_role("button", name="Acknowledge all 2").click()
    expect(page.locator(".alert")).to_have_count(5)
    assert lab.alerts("state", "note") == [("dismissed", "known")] * 2 + [("acknowledged", "seen")] * 2 + [
        ("open", None)
    ]

    page.get_by_label("Note").fill("later")
    page.keyboard.press("Enter")
    expect(page.locator(".alert", has_text="known · later")).to_have_count(2)
    assert [state for (state,) in lab.alerts("state")] == ["dismissed"] * 2 + ["acknowledged"] * 2 + ["open"]


def test_enter_saves_a_note_and_an_empty_one_removes_it(lab, page, visit):
    lab.store(unpaired(STEP))
    visit(f"/alerts/{lab.items('/alerts')[0]['id']}")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#alert .badge")).to_contain_text("dismissed")
    for note in ("expected", ""):
        page.get_by_label("Note").fill(note)
        page.keyboard.press("Enter")
        expect(page.locator("#alert .notice")).to_have_count(int(bool(note)))
        assert lab.alerts("state", "note") == [("dismissed", note or None)]


def test_many_alerts_list_each_commit_once_with_its_count(lab, page, visit):
    lab.store(row for n in range(130) for row in unpaired([100] * 3 * (n < 20) + STEP, case={"n": n}))
    visit("/alerts")
    expect(page.locator(".group small")).to_contain_text(["20 open alerts", "110 open alerts"])
    expect(page.get_by_role("link", name="Next page")).to_have_count(0)
    page.get_by_role("link", name="All its 110 open alerts").click()
    expect(page.locator(".alert")).to_have_count(100)
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".alert")).to_have_count(10)


def test_a_failure_stays_counted_is_bisected_and_ends_within_a_range(lab, page, visit):
    line = lab.commits([1000, BROKEN, BROKEN, BROKEN, 1000, 1000])
    lab.run(lab.first, line[3])
    visit("/alerts")
    page.get_by_text("Triage this one").click()
    page.get_by_role("button", name="Acknowledge", exact=True).click()
    expect(page.locator(".failure .badge")).to_contain_text("acknowledged")
    visit()
    expect(page.get_by_role("heading", level=1)).to_contain_text("1 kernel failing")

    page.get_by_role("button", name="Bisect").click()
    expect(page.locator("#bisection header .badge")).to_contain_text("running")
    lab.work()
    expect(page.locator("#bisection")).to_contain_text(f"{line[1][:10]} is the first commit that fails")
    lab.run(line[3], line[5])
    visit("/alerts?state=closed")
    ending = f"Ended within 2 commits after {line[3][:10]}, up to {line[5][:10]} Change 6"
    expect(page.locator(".failure")).to_contain_text(ending)
    expect(page.locator(".group")).to_contain_text(line[1][:10])


def test_an_open_alert_page_follows_the_bisection_of_a_speed_up(lab, page, visit):
    lab.cases = [1, 2]
    line = lab.commits([1000, 700, 700])
    lab.run(lab.first, line[2])
    alert_id = lab.items("/alerts")[0]["id"]
    lab.call("POST", "/bisections", {"alert_id": alert_id})
    visit(f"/alerts/{alert_id}")
    expect(page.locator("#others")).to_contain_text("within 3 commits")
    page.get_by_label("Note").fill("half typed")
    lab.work()
    expect(page.locator("#search")).to_contain_text(f"{line[1][:10]} is the commit that made it faster")
    expect(page.locator("#alert")).to_contain_text(f"{line[1][:10]} Change 2")
    expect(page.locator("#around .chart")).to_contain_text(line[1][:10])
    expect(page.locator("main")).not_to_contain_text("within 3 commits")
    expect(page.locator("#search .badge", has_text="bad")).to_have_count(0)
    expect(page.get_by_label("Note")).to_have_value("half typed")


def test_whole_series_shows_the_step_on_any_branch_however_old(lab, page, visit, reader):
    def marks_of_whole_series():
        link = page.get_by_role("link", name="Whole series").get_attribute("href")
        return [trace["name"] for trace in figure_of(reader.get(link))["data"] if "alert" in trace.get("name", "")]

    lab.store(unpaired(STEP + [150] * 600))
    visit(f"/alerts/{lab.items('/alerts')[0]['id']}")
    assert marks_of_whole_series() == ["alert: slower"]

    lab.repository.git("switch", "--quiet", "--create", "release")
    lab.commits([1000, 1000])
    tip = lab.commit(1500)
    lab.repository.git("switch", "--quiet", "main")
    lab.call("PUT", "/branches/release", {"poll": False})
    lab.run(f"{tip}~2", tip)
    visit("/alerts")
    expect(page.locator(".group small")).to_contain_text(["on release", "on main"])
    page.get_by_role("link", name="release", exact=True).click()
    expect(page.locator(".alert")).to_have_count(1)
    for kind in ("alerts", "bisections"):
        visit(f"/{kind}/{lab.items(f'/{kind}')[0]['id']}")
        assert marks_of_whole_series() == ["alert: slower"]


def test_a_chart_says_when_its_series_hops(lab, reader):
    lab.store(unpaired([100, 100, 130, 100, 130, 130] * 10) + unpaired(STEP, "steady"))
    hopping, steady = (reader.get(f"/projects/{lab.name}/series/{each['id']}").text for each in lab.items("/series"))
    assert ("hop between two levels, 30% apart" in hopping, "hop between" in steady) == (True, False)

import itertools

from playwright.sync_api import expect

from kernwatch.service.jobs.lifecycle import submit_job
from kernwatch.service.jobs.requests import JobRequest
from tests.dashboard.browser import figure_of, line_markers, point_at, sign_in, wait_for_charts
from tests.dashboard.reports import MARKUP
from tests.repositories import scale_benchmark
from tests.service.history.lab import BROKEN, unpaired


def measure_each(lab, commits):
    for base, head in itertools.pairwise([lab.first, *commits]):
        lab.live.submit(lab.name, head, base=base)
    lab.work()


def test_from_the_overview_to_an_acknowledged_alert(live, lab, page):
    before = lab.commits([1000, 1050])
    culprit = lab.repository.commit({}, MARKUP)
    lab.times[culprit], lab.workloads[culprit] = 1365, "w"
    measure_each(lab, [*before, culprit, lab.commit(1365)])

    page.goto(f"{live.url}/projects/{lab.name}")
    sign_in(page, live.token("submit", lab.name))
    expect(page.get_by_role("heading", level=1)).to_have_text("2 open regressions at 2 commits")
    expect(page.locator(".alert .toned")).to_contain_text(["+30.0%", "+5.0%"])
    expect(page.locator(".group").first).to_contain_text(MARKUP)
    expect(page.locator("td.progress")).to_contain_text(["1 result", "1 slower", "1 slower", "1 result"])
    expect(page.locator(".heat .cell")).to_contain_text("+36.5%")

    page.locator(".alert a").first.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("scale got slower")
    wait_for_charts(page)
    page.get_by_role("link", name="Whole series").click()
    wait_for_charts(page)
    position = point_at(page, line_markers(page).nth(3))
    expect(page.locator(".hoverlayer")).to_contain_text(f"{culprit[:10]} {MARKUP}")
    page.mouse.click(*position)

    expect(page.get_by_role("heading", level=1)).to_have_text("1 slower")
    expect(page.locator("#slower .change")).to_contain_text("+30.0%")
    page.locator(".row summary").click()
    expect(page.locator(".row .chart[data-drawn]")).to_be_visible()
    page.get_by_label("Note").fill(MARKUP)
    page.get_by_role("button", name="Acknowledge all").click()
    expect(page.locator(".alert .badge")).to_contain_text("acknowledged")
    assert lab.alerts("commit", "note", state="acknowledged") == [(culprit, MARKUP)]

    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("1 open regression at 1 commit")
    page.locator(".alert a").click()
    page.get_by_role("button", name="Dismiss").click()
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator("#alert .badge")).to_contain_text("open")


def test_two_picked_points_are_compared_and_bisected(live, lab, page):
    commits = lab.commits([1000, 1200, 1200])
    measure_each(lab, commits)
    page.goto(f"{live.url}/projects/{lab.name}/series")
    sign_in(page, live.token("submit"))
    page.get_by_role("link", name="scale").click()
    series = page.url

    def pick_and(action):
        page.goto(series)
        wait_for_charts(page)
        page.get_by_role("button", name="Pick two points").click()
        for place, sha in ((3, commits[2]), (0, lab.first)):
            page.mouse.click(*point_at(page, line_markers(page).nth(place), sha[:10]))
            expect(page.get_by_label("Earlier commit")).to_have_value(sha[:10])
        page.get_by_role("button", name=action).click()

    pick_and("Compare")
    expect(page.get_by_text("Weaker evidence.")).to_be_visible()
    assert "form_key" not in page.url
    page.locator(".row summary").click()
    expect(page.locator(".row .detail")).to_contain_text("not measured together")
    page.get_by_role("button", name="Order a paired run").click()
    expect(page.locator(".commits")).to_contain_text(lab.first[:10])

    pick_and("Bisect")
    expect(page.locator("#bisection header .badge")).to_contain_text("running")
    lab.work()
    expect(page.locator("#bisection")).to_contain_text(f"{commits[1][:10]} is the first bad commit")


def test_zooming_in_and_out_names_the_commits_in_view_and_stays_on_the_page(live, lab, page):
    lab.store(unpaired([1000] * 80))
    page.goto(f"{live.url}/projects/{lab.name}/series/{lab.items('/series')[0]['id']}")
    wait_for_charts(page)
    first_tick = page.locator(".xtick").first
    expect(first_tick).to_have_text("c5")
    end = point_at(page, line_markers(page).nth(47), "c47")
    point_at(page, line_markers(page).nth(40), "c40")
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()
    expect(first_tick).to_have_text("c40")
    page.wait_for_timeout(400)
    page.mouse.dblclick(end[0] - 20, end[1])
    expect(first_tick).to_have_text("c4")
    page.wait_for_timeout(600)
    assert ("/series/" in page.url, "?" in page.url) == (True, False)


def test_every_page_fits_a_phone_and_links_to_its_data(live, lab, page):
    lab.benchmark = "a_benchmark_whose_name_goes_on_and_on_" * 3
    line = lab.commits([1000, 1300, BROKEN])
    job = lab.run(lab.first, line[1])
    lab.run(line[1], line[2])
    lab.run(None, line[1])
    root = f"/projects/{lab.name}"
    paths = [f"{root}{path}" for path in ("", "/series", "/alerts", "/variants")]
    paths += [f"{root}/{kind}/{lab.items(f'/{kind}')[0]['id']}" for kind in ("series", "alerts", "bisections")]
    paths += [f"{root}/compare?base={lab.first}&head={line[1]}", f"/jobs?project={lab.name}", f"/jobs/{job}", "/fleet"]
    page.set_viewport_size({"width": 360, "height": 740})
    for path in paths:
        assert page.goto(live.url + path).ok, path
        page.locator(".chart:not([data-drawn])").first.wait_for(state="detached")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.request.get(live.url + page.locator("footer a").get_attribute("href")).json(), path


def test_the_index_ignores_drift_and_a_new_workload_is_marked(lab, reader):
    commits = [lab.first, *lab.commits([1000, 1000]), lab.commit(5000, workload="larger")]
    for lab.drift, base, head in zip([1, 2, 2], commits, commits[1:], strict=False):
        lab.run(base, head)
    path = f"/projects/{lab.name}/series/{lab.items('/series')[0]['id']}"

    index, time = (figure_of(reader.get(path, params={"scale": scale}))["data"] for scale in ("", "value"))
    assert index[2]["y"] == [0, 0, 0, 0]
    assert time[2]["y"] == [1, 1, 2, 10]
    assert (index[-1]["x"], index[-1]["hovertext"]) == ([3], ["workload changed"])


def test_imported_series_are_overlaid_at_their_commits(lab, reader):
    throughput = {"unit": "B/s", "metric": "throughput", "higher_is_better": True}
    lab.store(unpaired([8e9] * 12 + [4e9] * 12, device=MARKUP, **throughput))
    lab.store(unpaired([1e9, 2e9], start=22, device="other", **throughput))
    first, second = (series["id"] for series in lab.items("/series"))
    root = f"/projects/{lab.name}"

    line, overlay, alert = figure_of(reader.get(f"{root}/series/{first}", params={"overlay": second}))["data"]
    assert "<" not in line["name"]
    assert (overlay["name"], overlay["y"]) == ("other", [None] * 22 + [1e9, 2e9])
    assert (alert["name"], alert["x"]) == ("alert: slower", [12])
    overview = reader.get(root).text
    assert "unpaired: weaker" in overview
    assert "−50.0%" in overview
    assert "<img" not in overview
    assert "4G B/s" in reader.get(f"{root}/series").text
    assert "Weaker evidence" in reader.get(f"{root}/compare", params={"base": "c0", "head": "c23"}).text


def test_a_failing_kernel_is_on_the_overview_until_it_is_triaged(live, lab, page):
    measure_each(lab, lab.commits([1000, BROKEN]))
    page.goto(f"{live.url}/projects/{lab.name}")
    sign_in(page, live.token("submit", lab.name))
    expect(page.get_by_role("heading", level=1)).to_have_text("1 kernel failing, no open regressions")
    expect(page.locator("td.progress").first).to_contain_text("1 failed")
    page.locator(".failure", has_text="no such type").get_by_role("link").click()
    expect(page.locator("#failed .row")).to_contain_text("build failed")
    page.get_by_role("link", name="Alerts").click()
    page.get_by_role("button", name="Dismiss all").click()
    expect(page.locator(".failure .badge")).to_contain_text("dismissed")
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("No open regressions")


def test_a_pull_requests_address_leads_to_its_job(live, lab, reader):
    path = f"/projects/{lab.name}/pulls/7"
    assert reader.get(path).status_code == 404
    request = JobRequest(head=lab.commit(1000, scale_benchmark(work=30)), base=lab.first)
    job = submit_job(live.service, live.project_row(lab.name), request, purpose="pull_request", context={"pull": 7})
    answer = reader.get(path)
    assert answer.url.path == f"/jobs/{job.id}"
    assert "pull request #7" in answer.text


def test_empty_pages_say_what_to_do(live, lab, reader):
    root, imported = f"/projects/{lab.name}", f"/projects/{live.project()}"
    advice = {
        root: "Measure the latest commit",
        f"{root}/series": "Measure the latest commit",
        f"{root}/alerts": "An alert is raised when",
        f"{root}/compare": "Name an earlier and a later commit",
        f"{root}/compare?base=main&head=mian": "Sign in to order a paired run",
        imported: "Import a file",
        f"{imported}/jobs/new": "has no repository",
    }
    assert [path for path, text in advice.items() if text not in reader.get(path).text] == []

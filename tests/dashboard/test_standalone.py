import subprocess
import sys

import pytest
from playwright.sync_api import expect

from kernwatch.dashboard.standalone import render_html
from kernwatch.reports.models import Commit, Gap, LoopListing, Reason, Report
from tests.dashboard.browser import point_at, wait_for_charts
from tests.dashboard.firefox import firefox
from tests.dashboard.reports import MARKUP, comparison, mixed_comparison, result, untimed, variants_run


@pytest.fixture
def show(page, tmp_path):
    def show(report):
        file = tmp_path / "report.html"
        file.write_text(render_html(report), encoding="utf-8")
        page.goto(file.as_uri())
        wait_for_charts(page)

    return show


def test_a_comparison_is_read_filtered_and_opened(page, show):
    show(mixed_comparison())
    names = page.locator(".row:visible .name")
    expect(names).to_have_text(["reduce", "conv", "softmax", "gemm", "scan"])
    expect(page.locator("#failed")).to_contain_text("y[17] is 3.0, expected 4.0")
    expect(page.get_by_text("No worker has this backend.")).to_be_visible()

    page.mouse.click(*point_at(page, page.locator(".forest .scatterlayer .trace").last.locator(".point").first))
    opened = page.locator(".row[open]")
    expect(opened.locator("summary")).to_contain_text("conv")
    expect(opened.locator(".chart[data-drawn] .barlayer .trace")).to_have_count(2)
    expect(opened.get_by_role("row", name="Code size")).to_contain_text("+50.0%")
    expect(opened.locator(".diff .faster")).to_have_text(["+vmulps", "+vaddps"])
    expect(opened).to_contain_text("1 slower than this scale")

    page.get_by_role("searchbox").fill("COPY n=3")
    expect(names).to_have_text(["copy"])
    page.get_by_label("Device").select_option("opencl · Test CPU")
    expect(page.get_by_text("No result matches")).to_be_visible()
    page.get_by_role("searchbox").fill("")
    expect(names).to_have_text(["gemm"])


def test_firefox_draws_filters_and_opens_it(tmp_path):
    file = tmp_path / "report.html"
    rows = [result("copy", change=0.1, case={"n": n}) for n in (64, 640)]
    file.write_text(render_html(comparison(*rows, result("scan", change=0.2, case={"min": 64}))), encoding="utf-8")
    with firefox(tmp_path / "profile") as browser:
        browser.call("Navigate", url=file.as_uri())
        browser.find(".forest[data-drawn]")
        assert len(browser.shown(".forest .scatterlayer .point")) == 3
        browser.call("ElementSendKeys", id=browser.find("[type=search]"), text="n=64")
        assert browser.shown(".row .values") == ["n=64"]
        browser.call("ElementClick", id=browser.find(".row:not([hidden]) summary"))
        browser.find(".row .chart[data-drawn]")
        assert len(browser.shown(".row .barlayer .trace")) == 2


def test_variants_are_not_called_fixed_when_the_baseline_variant_is_wrong(page, tmp_path):
    others = result(variant={"unroll": 4}, base_status="wrong", verdict=None).model_copy(update={"change": None})
    file = tmp_path / "report.html"
    file.write_text(render_html(Report(results=[untimed(variant={"unroll": 1}), others])), encoding="utf-8")
    page.goto(file.as_uri())
    expect(page.locator(".row .verdict")).to_contain_text(["wrong", "not compared"])


def test_a_run_shows_its_variants_in_both_themes(page, show):
    show(variants_run())
    expect(page.get_by_role("row", name="unroll 1 → 4")).to_contain_text("faster in 2 of 2")
    expect(page.get_by_text("25% of the ceiling")).to_be_visible()
    page.locator(".winner").press("Enter")
    expect(page.locator(".row[open] summary")).to_contain_text("unroll=4,tile=vec4")

    tick = page.locator(".forest .xtick text").first
    expect(tick).to_have_css("fill", "rgb(90, 99, 114)")
    page.emulate_media(color_scheme="dark")
    expect(tick).to_have_css("fill", "rgb(155, 165, 180)")


def test_users_text_stays_text(page, show):
    link = '<a href="/x">y</a>'
    texts = {"device": MARKUP, "case": {"n": MARKUP}, "notes": [MARKUP], "code_diff": MARKUP}
    rows = result(link, change=0.2, **texts), untimed(MARKUP, message=MARKUP)
    show(comparison(*rows, head=Commit(sha=None, subject=MARKUP), gaps=[Gap(reason=MARKUP)]))
    point_at(page, page.locator(".forest .scatterlayer .point"))
    expect(page.locator(".hovertext")).to_contain_text(MARKUP)
    expect(page.locator(".ytick")).to_contain_text(link)
    page.locator("#slower .row summary").press("Enter")
    expect(page.locator(".diff")).to_have_text(MARKUP)
    expect(page.locator("img, svg a")).to_have_count(0)


def test_a_change_shows_all_its_reasons_and_its_hot_loop_as_text(page, show):
    why = [Reason(text=f"`{MARKUP}`: it divides."), Reason(text="It spills."), Reason(text="None.", kind="unavailable")]
    old, new = (LoopListing(function=MARKUP, text=f"add\n{op} {MARKUP}", marked=[1]) for op in ("mul", "div"))
    show(comparison(result("dot", change=0.2, why=why, base_hot_loop=old, hot_loop=new)))
    page.locator("#slower .row summary").press("Enter")
    expect(page.locator(".why li")).to_have_text([f"{MARKUP}: it divides.", "It spills."])
    expect(page.locator(".diff .faster, .diff .slower")).to_have_text([f"mul {MARKUP}", f"div {MARKUP}"])
    expect(page.locator("img")).to_have_count(0)


def test_an_empty_report_says_what_to_do():
    assert "kernwatch doctor" in render_html(Report(results=[]))
    explained = render_html(Report(results=[], gaps=[Gap(reason="The filter `x` matches no case.")]))
    assert ("<code>x</code> matches no case" in explained, "kernwatch doctor" in explained) == (True, False)


def test_it_needs_no_part_of_the_service():
    code = "import sys, kernwatch.dashboard.standalone; print({'fastapi', 'sqlalchemy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

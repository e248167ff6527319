"""How a Python call's GPU work is shown."""

from playwright.sync_api import expect

from kernwatch.dashboard.standalone import render_html
from kernwatch.reports.models import Activity, CallProfile
from tests.dashboard.reports import MARKUP, comparison, result


def test_both_sides_work_on_the_gpu_is_listed_beside_the_whole_call(page, tmp_path):
    kernel = Activity(kind="kernel", name=MARKUP, count=1, time_ns=8000, registers=40)
    copy = Activity(kind="copy", name="device to host", count=2, time_ns=1500, bytes=8)
    before = CallProfile(call_ns=31_000, device_ns=8000, activities=[kernel], autotuned={MARKUP: "BLOCK=64"})
    after = CallProfile(call_ns=72_000, device_ns=9500, activities=[kernel, copy])
    report = comparison(result(change=0.19, backend="python", call=after, base_call=before))
    (tmp_path / "report.html").write_text(render_html(report), encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    page.locator(".row summary").click()
    opened = page.locator(".row[open]")
    expect(opened).to_contain_text("head: busy for 9.50 µs of a call that takes 72.0 µs")
    expect(opened.get_by_role("row", name="BLOCK=64")).to_contain_text(MARKUP)
    expect(opened.get_by_role("row", name="device to host")).to_have_count(1)

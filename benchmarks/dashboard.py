"""How long each page takes on the server, and until its chart is drawn in Chromium, with a large synthetic history.

    python -m benchmarks.dashboard [--database postgresql]

The targets are 200 ms (p95) and 1.5 s. The pages come from `kernwatch serve`, and their time includes
sending them over loopback.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np

from benchmarks.seeding import seed
from kernwatch.dashboard.views.comparison import result_id
from tests.dashboard.browser import chromium, wait_for_charts
from tests.repositories import Repository, scale_benchmark
from tests.service.live import DATABASES, make_settings, serve
from tests.service.simulated import result
from tests.workers.agent.processes import Lab, Service

SERVER_TARGET_MS = 200
CHART_TARGET_MS = 1500
VARIANTS = [{"unroll": unroll, "tile": tile} for unroll in (1, 2, 4, 8, 16) for tile in ("vec4", "scalar")]
CASES = 5


def synthetic_results(assignment, count):
    """One in twenty changes, and each has 60 samples a side."""
    rng = np.random.default_rng(0)
    for at in range(count):
        change = rng.normal(0, 0.1) if at % 20 == 1 else rng.normal(0, 0.001)
        group, variant = divmod(at, len(VARIANTS))
        fields = {
            "benchmark": f"kernel_{group // CASES:03}",
            "case": {"n": 1024 << group % CASES},
            "variant": VARIANTS[variant],
            "time_ns": 1000 * (1 + change),
            "samples_ns": rng.normal(1000 * (1 + change), 5, 60).tolist(),
            "build": {"time_ns": 4e7, "code_bytes": 2048},
            "gflop_per_s": 20.0,
        }
        if assignment.base or variant:
            fields |= {
                "verdict": "same" if abs(change) < 0.01 else "slower" if change > 0 else "faster",
                "change": change,
                "interval": (change - 0.003, change + 0.003),
                "detectable": 0.012,
                "base_samples_ns": rng.normal(1000, 5, 60).tolist(),
                "base_build": fields["build"],
            }
        yield result(assignment, **fields)


def fill(live, folder, sizes):
    """Seeds three projects, and gives the pages to visit."""
    wide, long = live.project(name="wide"), live.project(name="long")
    series_ids, shas = seed(live.service, live.project_row(wide), sizes.series, sizes.commits)
    (long_series,), _ = seed(live.service, live.project_row(long), 1, sizes.long)
    alert = live.api.get("/projects/wide/alerts", params={"order": "worst"}).json()["items"][0]["id"]

    repository = Repository(folder / "repository")
    base, head = repository.commit(scale_benchmark()), repository.commit({})
    name = live.project(repository, name="measured")
    worker = live.worker(lambda assignment: synthetic_results(assignment, sizes.results))
    live.submit(name, base)
    job = live.submit(name, head, base=base)
    worker.drain()
    live.settle()
    row = live.report(job, samples=False).results[-1]

    series, results = f"/projects/wide/series/{series_ids[0]}", f"{sizes.results:,} results"
    overlays = "&".join(f"overlay={series_ids[at]}" for at in (5, 10, 15))
    return {
        f"Overview, {sizes.series:,} series": "/projects/wide",
        f"Overview, {sizes.results:,} series": "/projects/measured",
        "Series list": "/projects/wide/series",
        "Series, as it opens": series,
        f"Series, {sizes.commits:,} commits and 3 overlays": f"{series}?last={sizes.commits}&{overlays}",
        f"Series, {sizes.long:,} commits": f"/projects/long/series/{long_series}?last={sizes.long}",
        "Alerts": "/projects/wide/alerts",
        "Alert": f"/projects/wide/alerts/{alert}",
        f"Job, {results}": f"/jobs/{job}",
        "One result of it": f"/jobs/{job}/results/{result_id(row)}",
        f"Comparison, paired, {results}": f"/projects/measured/compare?base={base}&head={head}",
        "The same by branch, with its fetch": "/projects/measured/compare?base=HEAD~1&head=HEAD",
        f"Comparison, stored, {sizes.series:,} results": f"/projects/wide/compare?base={shas[0]}&head={shas[-1]}",
        f"Comparison, stored, {results}": f"/projects/measured/compare?base={head}&head={base}",
        "Variants": "/projects/measured/variants",
        "Jobs": "/jobs",
        "Fleet": "/fleet",
        "Series list, filtered by a value": "/projects/measured/series?q=unroll%3D16+n%3D16384",
        "Benchmarks, with its fetch": "/projects/measured/benchmarks",
        "Settings of branches": "/projects/measured/settings/branches",
        f"Joining, {sizes.results:,} series": "/projects/measured/settings/series?q=kernel_001",
        "Tokens": "/tokens",
    }


def server_times(client, path, requests):
    """In milliseconds, after one request that compiles the page's templates; and whether the page has a chart."""
    has_chart = 'class="chart' in client.get(path).raise_for_status().text
    times = []
    for _ in range(requests):
        start = time.perf_counter()
        client.get(path).raise_for_status()
        times.append(1000 * (time.perf_counter() - start))
    return times, has_chart


def drawn_ms(page, url):
    """From the start of the navigation."""
    page.goto(url)
    wait_for_charts(page)
    return max(float(chart.get_attribute("data-drawn")) for chart in page.locator(".chart").all())


def chart_times(browser, url, visits):
    """With an empty browser cache, and the median of the visits after that."""
    with browser.new_context() as context:
        page = context.new_page()
        return drawn_ms(page, url), statistics.median(drawn_ms(page, url) for _ in range(visits))


def print_table(url, token, pages, sizes):
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as client:
        served = {name: server_times(client, path, sizes.requests) for name, path in pages.items()}
    print("| Page | Server, median | Server, p95 | Chart, first visit | Chart, later | Targets |\n" + "|---" * 6 + "|")
    with chromium() as browser:
        for name, (times, has_chart) in served.items():
            p95 = np.percentile(times, 95)
            charts = chart_times(browser, url + pages[name], sizes.visits) if has_chart else ()
            met = p95 < SERVER_TARGET_MS and all(each < CHART_TARGET_MS for each in charts)
            figures = [f"{each:,.0f} ms" for each in (statistics.median(times), p95, *charts)] + ["–", "–"]
            print(f"| {name} | {' | '.join(figures[:4])} | {'met' if met else 'missed'} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    parser.add_argument("--series", type=int, default=500, help="at least 20")
    parser.add_argument("--commits", type=int, default=2000)
    parser.add_argument("--long", type=int, default=10_000, help="commits of the one long series")
    parser.add_argument("--results", type=int, default=3500, help="of each large job")
    parser.add_argument("--requests", type=int, default=40, help="for each page")
    parser.add_argument("--visits", type=int, default=3, help="in Chromium, after the first")
    sizes = parser.parse_args()

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        settings = make_settings(folder / "service", sizes.database)
        with serve(settings) as live:
            pages = fill(live, folder, sizes)
        server = Service(
            Lab(folder), settings.data_dir, "--no-worker", database_url=settings.database_url or "", lease_s=30
        )
        stack.callback(server.process.end)
        print(f"{sizes.series * sizes.commits:,} measurements on {sizes.database}\n")
        print_table(server.url, live.admin_token, pages, sizes)


if __name__ == "__main__":
    main()

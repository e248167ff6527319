"""Runs the four bundled studies on the devices present, and writes their tables and chart into docs/studies.md.

    python benchmarks/studies.py measure cpu.json [--backend c] [--study microkernel]
    python benchmarks/studies.py write cpu.json gpu.json

`measure` needs only the base install. `write` leaves alone the studies that the reports lack. With all of them, it
draws the chart, which needs plotly, Playwright and Chromium.
"""

import argparse
import re
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import kernwatch.kernels
from kernwatch.reports.markup import table_row
from kernwatch.reports.models import Gap, Report, Result, label
from kernwatch.reports.units import format_bytes, format_change, format_interval, format_time
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.devices.discovery import discover
from kernwatch.workers.pipeline.measure import measure
from kernwatch.workers.task import Folders, Options

PAGE = Path(__file__).resolve().parent.parent / "docs" / "studies.md"
BACKENDS = ("c", "opencl", "vulkan", "cuda")  # the ones that take kernel sources


@dataclass(frozen=True)
class Study:
    cpu_cases: list[str]
    gpu_cases: list[str]
    runs: list[list[str]]
    """Variant filters. In each run, every variant is paired with the first."""
    build_cost: bool = False
    images_of: str | None = None
    """The benchmark whose forms with images it compares, on the backends that have them."""


STUDIES = {
    "quantized_linear": Study(
        ["m=6"], ["m=4", "m=1024"], [[f"rows={rows},storage=buffer"] for rows in (4, 2, 1)], build_cost=True
    ),
    "textures": Study(
        ["m=6"],
        ["m=4", "m=1024"],
        [["rows=4,unroll=True,tile=vec4"], ["rows=4,storage=texture"]],
        images_of="quantized_linear",
    ),
    "shared_matrix": Study(["groups=64"], ["groups=2048"], [["align=*"]]),
    "depthwise_conv": Study(
        ["size=16"], ["size=56"], [["offsets=signed,weights=buffer", "unroll=always,weights=buffer"]], build_cost=True
    ),
    "image_weights": Study(
        ["size=16,filter=3", "size=16,filter=7"],
        ["size=56,filter=3", "size=56,filter=7"],
        [
            ["offsets=signed,unroll=always"],
            [f"offsets=signed,weights=image,unroll={one}" for one in ("always", "up_to_5")],
        ],
        images_of="depthwise_conv",
    ),
    "microkernel": Study(
        ["m=128", "m=64"],
        ["m=2048", "m=1024"],
        [["form=native,inline=True", "form=native,abi=strided"], ["form=native,inline=False"]],
    ),
}


def run_studies(args):
    found = discover(args.backend or BACKENDS)
    # One device of each model.
    devices = list({(d.backend, d.name): d for d in found.devices if args.hardware in (None, d.kind)}.values())
    gaps = [Gap(backend=missing.backend, reason=missing.reason) for missing in found.unavailable]
    bundled = Checkout(Path(kernwatch.kernels.__file__).parent)
    runs = [(name, d, run) for name in args.study or STUDIES for d in devices for run in STUDIES[name].runs]
    runs = [run for run in runs if run[1].backend in ("opencl", "vulkan") or not STUDIES[run[0]].images_of]
    results, started = [], time.monotonic()
    for name, device, variants in runs:
        on_cpu = device.kind == "cpu"
        options = Options(
            full=True,
            cases=STUDIES[name].cpu_cases if on_cpu else STUDIES[name].gpu_cases,
            variants=variants,
            budget=args.budget or (2 if on_cpu else 1),
            measure_identical=True,  # They are the controls.
        )
        folders = Folders(head=STUDIES[name].images_of or name)
        events = list(measure(folders, bundled, None, [device], options, share=1 / len(runs)))
        results += [event.model_copy(update={"benchmark": name}) for event in events if isinstance(event, Result)]
        gaps += [event for event in events if isinstance(event, Gap)]
        # Saved after every run, so that one cut short keeps what it has.
        args.report.write_text(Report(results=results, devices=devices, gaps=gaps).model_dump_json())
        print(f"{time.monotonic() - started:4.0f} s  {name} {' '.join(variants)} on {device.backend}", file=sys.stderr)

    report = Report(results=results, devices=devices, gaps=gaps)
    for name in args.study or STUDIES:
        print(f"## {name}\n\n{study_tables(name, [report])}\n")
    problems = [f"{gap.backend or gap.benchmark}: {gap.reason}" for gap in gaps] + [
        f"{r.benchmark} {label(r.case)} {label(r.variant)} on {r.backend}: {r.message}" for r in results if r.failed
    ]
    print(*problems, sep="\n", file=sys.stderr)
    return int(not results or any(result.failed for result in results) or any(gap.error for gap in gaps))


def table(header, rows):
    return "\n".join(map(table_row, [header, ["---"] * len(header), *rows]))


def varying(rows):
    """The names that take more than one value among some cases or variants."""
    return [name for name in rows[0] if len({row[name] for row in rows}) > 1]


def questions(name, report):
    """{(case, what is held, what is changed): {(backend, device): result}} for one study."""
    paired = [r for r in report.results if r.benchmark == name and r.base_variant not in (None, r.variant)]
    if not paired:
        return {}
    sizes, held = varying([r.case for r in paired]), varying([r.base_variant for r in paired])
    found = {}
    for r in sorted(paired, key=lambda r: list(r.case.values())):
        question = (
            label({key: r.case[key] for key in sizes or r.case}),
            label({axis: r.base_variant[axis] for axis in held if r.base_variant[axis] == r.variant[axis]}),
            label({axis: value for axis, value in r.variant.items() if value != r.base_variant[axis]}),
        )
        found.setdefault(question, {})[r.backend, r.device] = r
    return found


def time_cell(result):
    if result.change is None:
        return result.status if result.status != "ok" else f"baseline {result.base_status}"
    change = format_change(result.change)
    change = f"**{change}**" if result.verdict in ("slower", "faster") else change
    marks = " ?" * (result.verdict == "inconclusive") + " ≡" * result.identical
    return f"{change} ({format_interval(result.interval)}){marks}<br>of {format_time(result.base_time_ns)}"


def build_cell(result):
    figures = [("time_ns", format_time, ""), ("code_bytes", format_bytes, ""), ("registers", str, " registers")]
    return "<br>".join(
        f"{show(before)} → {show(after)}{unit}"
        for field, show, unit in figures
        if (before := getattr(result.base_build, field, None)) and (after := getattr(result.build, field, None))
    )


def study_tables(name, reports):
    parts = []
    for title, cell in [("Run time", time_cell)] + [("Build cost", build_cell)] * STUDIES[name].build_cost:
        for report in reports:
            if not (found := questions(name, report)):
                continue
            columns = list(dict.fromkeys(device for row in found.values() for device in row))
            rows = [
                [" ".join(f"`{part}`" for part in (case, held) if part), f"`{changed}`"]
                + [cell(row[device]) if device in row else "–" for device in columns]
                for (case, held, changed), row in found.items()
            ]
            header = ["With", "Changing to", *(backend for backend, _ in columns)]
            parts.append(f"{title} on {hardware(report)}:\n\n{table(header, rows)}")
    return "\n\n".join(parts)


def hardware(report):
    return report.devices[0].name


def device_table(reports):
    rows = [[d.backend, d.name, d.driver, d.compiler] for report in reports for d in report.devices]
    return table(["Backend", "Device", "Driver", "Compiler"], rows)


def draw_chart(reports, path):
    """A panel for each report: every comparison's ratio and interval, on a log scale."""
    import plotly.graph_objects as go
    from playwright.sync_api import sync_playwright
    from plotly.subplots import make_subplots

    figure = make_subplots(len(reports), 1, subplot_titles=list(map(hardware, reports)), vertical_spacing=0.05)
    styles = zip(("#0072b2", "#e69f00", "#009e73", "#cc79a7"), ("circle", "square", "diamond", "x"), strict=True)
    styles, in_legend, lines = dict(zip(BACKENDS, styles, strict=False)), set(), 0
    for panel, report in enumerate(reports, 1):
        rows = [(name, *item) for name in STUDIES for item in questions(name, report).items()]
        lines += len(rows)
        for place, (backend, (color, symbol)) in enumerate(styles.items()):
            points = [
                (y, r) for y, (*_, row) in enumerate(rows) for r in row.values() if r.backend == backend and r.interval
            ]
            if not points:
                continue
            trace = go.Scatter(
                x=[1 + r.change for _, r in points],
                y=[y + 0.18 * (place - 1.5) for y, _ in points],
                error_x={
                    "array": [r.interval[1] - r.change for _, r in points],
                    "arrayminus": [r.change - r.interval[0] for _, r in points],
                    "width": 0,
                },
                mode="markers",
                marker={"color": color, "symbol": symbol},
                name=backend,
                showlegend=backend not in in_legend,
            )
            in_legend.add(backend)
            figure.add_trace(trace, panel, 1)
        for y in range(0, len(rows), 2):
            figure.add_hrect(y - 0.5, y + 0.5, fillcolor="#f3f5f8", line_width=0, layer="below", row=panel, col=1)
        text = [f"{name} {case} {held}".strip() + f": <b>{changed}</b>" for name, (case, held, changed), _ in rows]
        figure.update_yaxes(tickvals=list(range(len(rows))), ticktext=text, range=[len(rows), -1], row=panel, col=1)
    ticks = [0.25, 0.5, 0.7, 0.85, 1, 1.2, 1.5, 2, 3, 5]
    figure.update_xaxes(type="log", tickvals=ticks, ticktext=[f"{tick}×" for tick in ticks], gridcolor="#d5dae1")
    figure.update_xaxes(title="Time ÷ the time before the change, with its 95% interval", row=len(reports), col=1)
    figure.update_yaxes(zeroline=False, showgrid=False)
    figure.add_vline(1, line_width=1)
    figure.update_layout(template="plotly_white", width=1200, height=200 + 26 * lines, margin={"t": 50})

    path.parent.mkdir(exist_ok=True)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(figure.to_html(config={"staticPlot": True}))
        page.locator(".svg-container").screenshot(path=path)


def write_page(args):
    reports = [Report.model_validate_json(path.read_bytes()) for path in args.reports]
    sections = {name: tables for name in STUDIES if (tables := study_tables(name, reports))}
    if len(sections) == len(STUDIES):
        sections["overview"] = f"{device_table(reports)}\n\n![Every comparison, with its interval](images/studies.png)"
        draw_chart(reports, args.page.parent / "images" / "studies.png")
    text = re.sub(
        r"(<!-- measured: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{sections[match[2]]}\n\n{match[3]}" if match[2] in sections else match[0],
        args.page.read_text("utf-8"),
        flags=re.DOTALL,
    )
    args.page.write_text(text, "utf-8")
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("measure", help="run the studies, save the report and print its tables")
    command.add_argument("report", type=Path)
    command.add_argument("--backend", action="append", choices=BACKENDS, default=[])
    command.add_argument("--study", action="append", choices=STUDIES)
    command.add_argument("--hardware", choices=["cpu", "gpu"], help="only these devices; give a report one kind")
    command.add_argument("--budget", type=float, help="seconds for each comparison: 2 on a CPU and 1 on a GPU")
    command.set_defaults(run=run_studies)
    command = commands.add_parser("write", help="put saved reports' tables and chart into the page")
    command.add_argument("reports", type=Path, nargs="+")
    command.add_argument("--page", type=Path, default=PAGE)
    command.set_defaults(run=write_page)
    args = parser.parse_args()
    return args.run(args)


if __name__ == "__main__":
    sys.exit(main())

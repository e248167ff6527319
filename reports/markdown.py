"""A report as a pull-request comment."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kernwatch.reports.markup import code, code_block, table_row
from kernwatch.reports.models import UNVERIFIED, Commit, Gap, Report, Result, Status, Winner, label
from kernwatch.reports.outcome import by_importance, exit_code, headline, is_fixed
from kernwatch.reports.reasons import as_markdown
from kernwatch.reports.units import format_bytes, format_change, format_interval, format_time
from kernwatch.reports.winners import findings

# GitHub takes 65,536 characters. The rest is room for the marker that the comment is found by.
COMMENT_LIMIT = 65_000
# Each open section keeps this many rows before any keeps more, so a thousand broken kernels can't hide a regression.
_LEADING_ROWS = 5
# A build is timed once and has no interval, so only a change that noise is unlikely to explain is shown.
_BUILD_TIME_RATIO = 1.5
_BUILD_TIME_FLOOR_NS = 0.5e9
_CODE_SIZE_RATIO = 1.02


@dataclass(frozen=True)
class _Section:
    title: str
    rows: list[str]
    """Most important first."""
    columns: Sequence[str] = ()
    folded: bool = False

    def render(self, kept: int) -> str:
        title = f"{self.title} ({len(self.rows):,})"
        header = [table_row(self.columns), table_row("---" for _ in self.columns)] if self.columns and kept else []
        body = "\n".join(header + self.rows[:kept])
        if kept < len(self.rows):
            body += f"\n\n_{len(self.rows) - kept:,} not shown._"
        if self.folded:
            return f"<details><summary>{title}</summary>\n\n{body.strip()}\n\n</details>"
        return f"#### {title}\n\n{body.strip()}"


def render_comment(
    report: Report, *, url: str | None = None, remarks: Sequence[str] = (), limit: int = COMMENT_LIMIT
) -> str:
    """The verdict, then the rows from most to least important, as many as fit in `limit` characters.

    `url` leads to the whole report. `remarks` are paragraphs of trusted Markdown, placed under the verdict.
    """
    link = f" [Full report](<{url}>)" if url else ""
    top = [f"### {_sign(report)} kernwatch: {headline(report)}", _commits(report) + link, *remarks]
    top += [f"⚠️ {code(note, 400)}" for note in report.notes]
    if report.paired and (unverified := [result.benchmark for result in report.results if result.unverified]):
        names = list(dict.fromkeys(unverified))
        listed = ", ".join(map(code, names[:_LEADING_ROWS])) + " and more" * (len(names) > _LEADING_ROWS)
        top.append(f"⚠️ {UNVERIFIED} This is true of {len(unverified):,} of the results, from {listed}.")
    sections = [section for section in _sections(report) if section.rows]
    ranked = sorted(
        (section.folded, position >= _LEADING_ROWS, index)
        for index, section in enumerate(sections)
        for position in range(len(section.rows))
    )

    def render(count: int) -> str:
        kept = Counter(index for *_, index in ranked[:count])
        parts = top + [section.render(kept[index]) for index, section in enumerate(sections)]
        if count < len(ranked):
            parts.append(f"_The {len(ranked) - count:,} least important rows were dropped to fit._")
        return "\n\n".join(parts) + "\n"

    if len(whole := render(len(ranked))) <= limit:
        return whole
    return render(max(bisect_right(range(len(ranked)), limit, key=lambda count: len(render(count))) - 1, 0))


def _sign(report: Report) -> str:
    if exit_code(report):
        return "❌"
    return "⚠️" if report.gaps or any(row.undecided or row.failed for row in report.results) else "✅"


def _commit(commit: Commit) -> str:
    if commit.sha is None:
        return "the working tree"
    return code(commit.sha[:10]) + (f" ({code(commit.subject, 72)})" if commit.subject else "")


def _commits(report: Report) -> str:
    if report.head and report.base and not report.paired:
        return f"Compared the results in {code(report.head.subject)} with those in {code(report.base.subject)}."
    head = _commit(report.head) if report.head else "the kernels"
    if report.base is None:
        return f"Measured {head}, each variant against its benchmark's baseline variant."
    return f"Compared {head} with {_commit(report.base)}, interleaved on each device."


def _kind(report: Report, result: Result) -> str:
    if result.failed or (report.base and result.newly_failing):
        return "failing"
    if result.status == "unsupported":
        return "unsupported"
    if is_fixed(report, result):
        return "fixed"
    return result.verdict or "uncompared"


def _winner(winner: Winner) -> str:
    where = f"{code(f'{winner.benchmark} {label(winner.case)}')} on {code(f'{winner.backend}: {winner.device}')}"
    return "\n".join([f"- {where}", *(f"  - {word}: {code(text, 600)}" for word, text in findings(winner))])


def _sections(report: Report) -> list[_Section]:
    paired = report.base is not None
    results = by_importance(report.results)
    kinds: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        kinds[_kind(report, result)].append(result)
    sides = ("Before", "After") if paired else ("Baseline", "Variant")

    def table(
        title: str, rows: list[Result], columns: Sequence[str], cells: Callable[[Result], list[str]], folded: bool
    ) -> _Section:
        lines = [table_row([_kernel(row), _device(row), *cells(row)]) for row in rows]
        return _Section(title, lines, ("Kernel", "Device", *columns), folded)

    def changes(title: str, kind: str, folded: bool = False) -> _Section:
        columns = (*sides, "Change", "95% interval")
        if any(result.why for result in kinds[kind]):
            return table(title, kinds[kind], (*columns, "Why"), lambda row: [*_change(row), _why(row)], folded)
        return table(title, kinds[kind], columns, _change, folded)

    def times(title: str, kind: str) -> _Section:
        return table(title, kinds[kind], ("Time", "GB/s", "GFLOP/s"), _speed, False)

    def statuses(title: str, kind: str, folded: bool = False) -> _Section:
        return table(title, kinds[kind], (*sides, "Message"), lambda r: [*_sides(r), code(r.message or "")], folded)

    rechecked = dict.fromkeys(f"- {code(result.benchmark)}" for result in results if result.check_changed)
    return [
        _Section("Best variants", list(map(_winner, report.winners))),
        statuses("Wrong or broken", "failing"),
        changes("Regressions" if paired else "Slower than the baseline variant", "slower"),
        changes("Improvements" if paired else "Faster than the baseline variant", "faster"),
        changes("Working again", "fixed"),
        _Section(
            "Build cost",
            list(dict.fromkeys(row for result in results if paired for row in _build_changes(result))),
            ("Kernel", "Device", "Figure", *sides),
        ),
        changes("Inconclusive: too noisy to call within the time budget", "inconclusive"),
        changes("No verdict: the case, inputs or reference changed", "workload_changed"),
        _Section("The tolerance or check changed", list(rechecked)),
        _Section("Not measured", [_gap(gap) for gap in sorted(report.gaps, key=lambda gap: not gap.error)]),
        table("Removed", kinds["removed"], (), lambda _: [], False),
        times("Added", "added"),
        times("Not compared" if paired else "Baseline variants", "uncompared"),
        _Section("Failure messages", _messages(report, kinds["failing"]), folded=True),
        _Section("Read with care", _notes(results), folded=True),
        statuses("Unsupported", "unsupported", folded=True),
        changes("Unchanged" if paired else "Same as the baseline variant", "same", folded=True),
    ]


def _kernel(result: Result, *, case: bool = True) -> str:
    cold = "cold cache" if case and result.cache == "cold" else ""
    parts = (result.benchmark, label(result.case) if case else "", label(result.variant), cold)
    return " ".join(code(part) for part in parts if part)


def _device(result: Result) -> str:
    return code(": ".join(filter(None, [result.backend, result.device])), 80)


def _side(status: Status | None, time_ns: float | None) -> str:
    if status is not None and status != "ok":
        return f"**{status.replace('_', ' ')}**"
    return "ok" if status and time_ns is None else format_time(time_ns)


def _sides(result: Result) -> list[str]:
    return [_side(result.base_status, result.base_time_ns), _side(result.status, result.time_ns)]


def _change(result: Result) -> list[str]:
    if result.identical and result.interval in (None, (0, 0)):
        return [*_sides(result), "identical code", "–"]
    change = format_change(result.change)
    flagged = result.verdict in ("slower", "faster")
    return [*_sides(result), f"**{change}**" if flagged else change, format_interval(result.interval)]


def _why(result: Result) -> str:
    return as_markdown(result.why[0].text) if result.why else "–"


def _speed(result: Result) -> list[str]:
    rates = (result.gb_per_s, result.gflop_per_s)
    return [format_time(result.time_ns), *("–" if rate is None else f"{rate:,.1f}" for rate in rates)]


def _build_changes(result: Result) -> Iterator[str]:
    old, new = result.base_build, result.build
    if old is None or new is None:
        return
    figures: list[tuple[str, float | None, float | None, Callable[[float], str], float, float]] = [
        ("spills", old.spill_bytes, new.spill_bytes, format_bytes, 1, 0),
        ("registers", old.registers, new.registers, str, 1, 0),
        ("shared memory", old.shared_bytes, new.shared_bytes, format_bytes, 1, 0),
        ("code size", old.code_bytes, new.code_bytes, format_bytes, _CODE_SIZE_RATIO, 0),
    ]
    # A build is timed once, and perhaps on another day than the other side's, so its time is never news by itself.
    if max(sizes := (old.code_bytes or 0, new.code_bytes or 0)) > _CODE_SIZE_RATIO * min(sizes):
        figures.append(("build time", old.time_ns, new.time_ns, format_time, _BUILD_TIME_RATIO, _BUILD_TIME_FLOOR_NS))
    for name, before, after, show, ratio, floor in figures:
        if before is None or after is None:
            continue
        if max(before, after) > ratio * min(before, after) and abs(after - before) > floor:
            yield table_row([_kernel(result, case=False), _device(result), name, show(before), show(after)])


def _gap(gap: Gap) -> str:
    subject = " ".join(code(part) for part in (gap.benchmark, gap.backend, gap.device) if part)
    return "- " + ("**Error** " if gap.error else "") + (f"{subject}: " if subject else "") + code(gap.reason, 400)


def _messages(report: Report, failing: list[Result]) -> list[str]:
    """In full, once each, the messages that one line did not hold."""
    texts = [(code(gap.benchmark or ""), gap.reason) for gap in report.gaps if gap.error]
    texts += [(f"{_kernel(result)} on {_device(result)}", result.message) for result in failing if result.message]
    subjects: dict[str, str] = {}
    for subject, text in texts:
        if len(text) > 200 or "\n" in text.strip():
            subjects.setdefault(text, subject)
    return [f"In {subject}:\n\n{code_block(text, 2000)}\n" for text, subject in subjects.items()]


def _notes(results: list[Result]) -> list[str]:
    noted: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        for note in result.notes:
            noted[note].append(result)
    return [
        f"- {_kernel(first)} on {_device(first)}{f' and {len(others):,} more' if others else ''}: {code(note, 400)}"
        for note, (first, *others) in noted.items()
    ]

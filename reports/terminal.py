"""A report as tables for a terminal."""

from collections.abc import Iterator
from itertools import groupby

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.styled import Styled
from rich.table import Table
from rich.text import Text

from kernwatch.reports.models import UNVERIFIED, BuildCost, Commit, Report, Result, label
from kernwatch.reports.outcome import headline, summary_word
from kernwatch.reports.units import format_bytes, format_change, format_interval, format_time
from kernwatch.reports.winners import findings

_STYLES = {
    "slower": "bold red",
    "faster": "bold green",
    "fixed": "green",
    "inconclusive": "yellow",
    "workload changed": "yellow",
}
_FIRST_COLUMNS_WIDTH = 34  # what a variant and its verdict need, to be readable
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def plain(text: str, style: str = "") -> Text:
    """Users' text is neither markup nor a terminal's control codes."""
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in text), style)


def _message(where: str, text: str) -> Text:
    """A sentence wraps between words. A compiler's output keeps its lines."""
    verbatim = "\n" in text
    message = Text(no_wrap=verbatim, overflow="ignore" if verbatim else "fold")
    if where:
        message.append(plain(f"{where}:" + ("\n" if verbatim else " "), "dim"))
    return message.append(plain(text))


def _verdict(report: Report, result: Result) -> Text:
    word = "identical" if result.identical and result.verdict == "same" else summary_word(report, result)
    return Text(word, "bold red" if result.failed else _STYLES.get(word, ""))


def _columns(result: Result, variants: bool) -> dict[str, str]:
    build = result.build or BuildCost()
    compared = result.change is not None and not (result.identical and not result.base_samples_ns)
    cells = {} if variants else {"base": format_time(result.base_time_ns)}
    cells["time" if variants else "head"] = format_time(result.time_ns)
    cells["change"] = format_change(result.change) if compared else "–"
    cells["95% interval"] = format_interval(result.interval) if compared else "–"
    cells["whole call"] = format_time(result.call.call_ns if result.call and result.call.device_ns else None)
    if variants:
        cells["GB/s"] = f"{result.gb_per_s:.1f}" if result.gb_per_s else "–"
        cells["GFLOP/s"] = f"{result.gflop_per_s:.1f}" if result.gflop_per_s else "–"
        cells["build"] = format_time(build.time_ns)
        cells["code"] = format_bytes(build.code_bytes)
        cells["regs"] = str(build.registers) if build.registers else "–"
    return cells


def _columns_that_fit(rows: list[dict[str, str]], width: int) -> list[str]:
    """Case and variant can wrap, but where even so the figures would not fit, the least important go."""
    widths = {
        name: max(len(name), *(len(row[name]) for row in rows)) + 2
        for name in rows[0]
        if any(row[name] != "–" for row in rows)
    }
    while len(widths) > 3 and _FIRST_COLUMNS_WIDTH + sum(widths.values()) > width:
        widths.popitem()
    return list(widths)


def _remarks(result: Result, all_reasons: bool) -> Iterator[str]:
    for position, reason in enumerate(result.why):
        if reason.kind == "unavailable":
            yield reason.text
        elif all_reasons or not position or reason.kind == "line":  # which is what --explain is asked for
            yield f"{'also' if position else 'why'}: {reason.text}"
    if result.message:
        yield result.message
    if result.base_message and result.base_message != result.message:
        yield f"base: {result.base_message}"
    if result.verdict == "inconclusive" and result.detectable:
        yield f"in this noise, only a change of about {result.detectable:.1%} or more would show"
    if result.check_changed:
        yield "the tolerance or check changed"
    yield from result.notes


def _variant(report: Report, result: Result) -> str:
    variant = label(result.variant).replace(",", " ") or "default"
    renamed = report.base and result.base_variant not in (None, result.variant)
    return f"{variant} (was {label(result.base_variant or {}) or 'default'})" if renamed else variant


def _entry(report: Report, result: Result) -> str:
    """Of another harness, whose names are its own."""
    if report.paired:
        return str(result.case.get("entry", "the whole program"))
    return " ".join(filter(None, [result.benchmark, label(result.case), label(result.variant), result.backend]))


def _section(report: Report, results: list[Result], width: int, all_reasons: bool) -> Iterator[RenderableType]:
    first, variants = results[0], report.base is None
    cold = ", cold cache" * (first.cache == "cold")
    if report.paired:
        yield Text.assemble(plain(first.benchmark, "bold"), plain(f" on {first.backend}: {first.device}{cold}"))
    elif first.device:
        yield plain(f"{first.device}{cold}", "bold")
    rows = [_columns(result, variants) for result in results]
    names = _columns_that_fit(rows, width)
    entries = first.backend == "command" or not report.paired
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("entry" if entries else "variant", overflow="fold")
    table.add_column("verdict", no_wrap=True)
    for name in names:
        table.add_column(name, justify="right", no_wrap=True)
    remarks: dict[str, list[str]] = {}
    case = None
    for result, row in zip(results, rows, strict=True):
        place = _entry(report, result) if entries else f"{label(result.case)} {label(result.variant)}".strip()
        if result.case != case and result.case and not entries:
            table.add_row(plain(label(result.case).replace(",", " "), "italic"))
        case = result.case
        title = plain(place) if entries else Padding(plain(_variant(report, result)), (0, 0, 0, 2))
        table.add_row(title, _verdict(report, result), *(row[column] for column in names))
        for remark in _remarks(result, all_reasons):
            remarks.setdefault(remark, []).append(place)
    yield table
    for remark, places in remarks.items():
        yield _message(_first_of(places), remark)
    if report.paired and any(result.unverified for result in results):
        yield Styled(_message("", UNVERIFIED), "yellow")
    yield ""


def _winners(report: Report) -> Iterator[RenderableType]:
    for winner in report.winners:
        where = plain(f" {label(winner.case)} on {winner.backend}: {winner.device}")
        yield Text.assemble(plain(winner.benchmark, "bold"), where)
        for word, text in findings(winner):
            yield Text.assemble((f"  {word:<10}", "dim"), plain(text, "bold" * (word == "winner")))
        yield ""


def _diffs(results: list[Result]) -> Iterator[RenderableType]:
    """Each once: the cases of a variant mostly share their code."""
    titles: dict[str, list[str]] = {}
    for result in results:
        if result.code_diff:
            title = f"{result.benchmark} {label(result.case)} {label(result.variant)} on {result.backend}"
            titles.setdefault(result.code_diff, []).append(title)
    for diff, places in titles.items():
        yield plain(_first_of(places), "bold")
        yield Text("\n").join(plain(line, _DIFF_STYLES.get(line[:1], "")) for line in diff.splitlines())
        yield ""
    if not titles:
        yield Text("There is no difference in generated code to show.", "dim")


def _first_of(places: list[str]) -> str:
    return places[0] + (f" and {len(places) - 1} more" if len(places) > 1 else "")


def _commit(commit: Commit) -> str:
    return f"{commit.sha[:10]} {commit.subject}" if commit.sha else commit.subject


def render(report: Report, width: int = 120, diffs: bool = False) -> RenderableType:
    parts: list[RenderableType] = []
    if report.base and report.head:
        parts += [plain(f"base  {_commit(report.base)}\nhead  {_commit(report.head)}\n")]

    def section(result: Result) -> tuple[str, ...]:
        benchmark = (result.benchmark, result.backend or "") if report.paired else ()
        return *benchmark, result.device, result.cache

    for _, results in groupby(sorted(report.results, key=section), section):
        parts += _section(report, list(results), width, all_reasons=diffs)
    parts += _winners(report)
    if diffs:
        parts += _diffs(report.results)
    for gap in report.gaps:
        where = " on ".join(filter(None, (gap.benchmark, gap.backend)))
        line = f"Not measured{f' ({where})' if where else ''}: {gap.reason}"
        parts.append(Styled(_message("", line), "red") if gap.error or gap.host else plain(line, "dim"))
    parts += [Styled(_message("", note), "yellow") for note in report.notes]
    if report.paired and any(result.verdict == "inconclusive" for result in report.results):
        parts.append(Text("A larger --budget, or a quieter machine, may settle what is inconclusive.", "dim"))
    return Group(*parts, Text(headline(report), "bold"))

"""The options that say what becomes of a report, wherever it was measured."""

import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from kernwatch.cli.errors import refuse, refuse_without

if TYPE_CHECKING:
    from kernwatch.reports.models import Report


@dataclass(frozen=True)
class Output:
    strict: Annotated[bool, Option("--strict", help="Also exit 1 on an undecided row.")] = False
    json: Annotated[bool, Option("--json", help="Print JSON, and nothing else.")] = False
    markdown: Annotated[bool, Option("--markdown", help="Print the pull-request comment, and nothing else.")] = False
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a self-contained page.")] = None
    diff: Annotated[bool, Option("--diff", help="Show under the tables how the generated code differs.")] = False

    def __post_init__(self) -> None:
        """Refuses before the measuring rather than after it."""
        if self.json and self.markdown:
            refuse("--json and --markdown both want standard output: choose one")
        if self.html:
            try:
                import_module("kernwatch.dashboard.standalone")
            except ModuleNotFoundError:
                refuse_without("html", "--html")
            if self.html.is_dir() or not self.html.parent.is_dir():
                refuse(f"--html cannot write {self.html}: give a file in a folder that exists")
            if not os.access(self.html if self.html.exists() else self.html.parent, os.W_OK):
                refuse(f"--html cannot write {self.html}: you have no permission")

    def deliver(self, report: "Report", url: str | None = None) -> int:
        """Gives the exit status. `url` is the report's page, if it has one."""
        from kernwatch.cli.printing import print_report
        from kernwatch.reports.markdown import render_comment
        from kernwatch.reports.outcome import exit_code

        if self.json or self.markdown:
            print(report.model_dump_json() if self.json else render_comment(report, url=url))
            for gap in report.gaps:
                if gap.error or gap.host or not report.results:
                    echo(f"kernwatch: {gap.reason}", err=True)
            for note in report.notes:
                echo(f"kernwatch: {note}", err=True)
        else:
            print_report(report, self.diff)
        if self.html:
            from kernwatch.dashboard.standalone import render_html

            self.html.write_text(render_html(report), encoding="utf-8")
        return exit_code(report, self.strict)

"""One attempt at a task, from fetching its sources to its finish."""

import logging
import tempfile
import threading
import time
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from kernwatch.reports.models import MAX_MESSAGE, Gap, Result, clip, label
from kernwatch.workers.agent import disk
from kernwatch.workers.agent.archives import MAX_ARCHIVE_BYTES, BadArchive
from kernwatch.workers.agent.connection import Connection, Refused, Unanswered
from kernwatch.workers.agent.inventory import Inventory
from kernwatch.workers.agent.outbox import Outbox, Outcome
from kernwatch.workers.agent.settings import WorkerSettings
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.host.sandbox import Sandbox
from kernwatch.workers.host.trouble import HostTrouble
from kernwatch.workers.pipeline.interpreters import Environments
from kernwatch.workers.pipeline.measure import Stopped, measure
from kernwatch.workers.protocol import Assignment, Source, TaskProgress

log = logging.getLogger(__name__)

WATCH_S = 1.0
EXPLAINED = 3
SIGNAL_S = 0.5


@dataclass(frozen=True)
class Host:
    """What a worker's attempts share."""

    connection: Connection
    settings: WorkerSettings
    sandbox: Sandbox | None
    inventory: Inventory


class Attempt:
    def __init__(self, assignment: Assignment, host: Host) -> None:
        self._assignment, self._host = assignment, host
        self._sandbox = host.sandbox and replace(host.sandbox, name=uuid4().hex)
        self._stop, self._give_up, self._over = threading.Event(), threading.Event(), threading.Event()
        self._ending: tuple[Outcome, str | None] = ("released", None)

    def run(self, heartbeat_s: float) -> Outcome:
        task = self._assignment
        about = {"job": task.job, "attempt": task.attempt, "folder": task.folders.path, "backend": task.device.backend}
        log.info("task started", extra=about)
        outbox = Outbox(self._host.connection, task.attempt, heartbeat_s, self._give_up, on_over=self._drop)
        threading.Thread(target=self._watch, args=[outbox], daemon=True).start()
        outcome: Outcome
        try:
            self._measure(outbox)
            outcome, message = "done", None
        except (Stopped, Unanswered):
            outcome, message = self._ending
        except (BadArchive, Refused, OSError) as error:
            # A scheduler that ends a job signals all its processes, and a child may die before the worker has noticed.
            stopped = isinstance(error, HostTrouble) and self._stop.wait(SIGNAL_S)
            outcome, message = self._ending if stopped else ("failed", str(error))
        except Exception as error:
            log.exception("task failed", extra=about)
            outcome, message = "failed", f"{type(error).__name__}: {error}"
        outbox.close(outcome, message)
        log.info("task ended", extra=about | {"outcome": outcome, "reason": message})
        return outcome

    def abort(self, outcome: Outcome, message: str | None = None) -> None:
        """Stops measuring. What is not yet sent gets one more try."""
        self._ending = (outcome, message)
        self._stop.set()
        self._give_up.set()

    def _drop(self) -> None:
        self.abort("released", "the service ended the attempt")
        self._over.set()

    def _watch(self, outbox: Outbox) -> None:
        deadline = time.monotonic() + self._assignment.time_limit_s
        while not self._over.wait(WATCH_S):
            if time.monotonic() > deadline:
                self.abort("failed", "the job's time limit ran out")
            elif trouble := disk.lack_of_room(self._host.settings):
                self._ending = ("failed", trouble)
                self._stop.set()
            elif self._sandbox:
                for reason in self._sandbox.enforce():
                    outbox.note(reason)

    def _measure(self, outbox: Outbox) -> None:
        task = self._assignment
        if not (task.trusted or self._sandbox):
            raise HostTrouble("this worker has no sandbox, and runs trusted jobs only")
        with tempfile.TemporaryDirectory(prefix="task-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            head = self._check_out(task.head, folder / "head", outbox)
            base = self._check_out(task.base, folder / "base", outbox) if task.base else None
            builds = (self._project_folder() if task.trusted else folder) / "builds"
            builds.mkdir(exist_ok=True)
            worst = task.options.explain_worst
            events = measure(
                task.folders,
                head,
                base,
                [task.device],
                task.options.model_copy(update={"explain_worst": EXPLAINED if worst is None else worst}),
                share=task.share,
                cache_dir=builds,
                sandbox=self._sandbox,
                stop=self._stop,
                environments=self._environments(folder),
            )
            troubles = []
            with closing(events):
                for event in events:
                    if isinstance(event, Gap) and event.host:
                        troubles.append(event.reason)  # the other cases may yet be measured
                    elif isinstance(event, Result | Gap):
                        self._rule_out_the_host(event)
                        outbox.add(_explained(event, task))
                    else:
                        outbox.show(TaskProgress(**vars(event) | {"text": clip(event.text)}))
                        outbox.note(event.text)
            if troubles:
                raise HostTrouble(troubles[0])

    def _environments(self, task_folder: Path) -> Environments:
        kept = self._project_folder() / "environments"
        if self._assignment.trusted:
            return Environments(kept, network=self._host.settings.sandbox_installs)
        return Environments(task_folder / "environments", made_by_others=kept)

    def _project_folder(self) -> Path:
        return disk.project_folder(self._host.settings, self._host.connection.server, self._assignment.project)

    def _check_out(self, source: Source, root: Path, outbox: Outbox) -> Checkout:
        path = f"/attempts/{self._assignment.attempt}/sources/{source.digest}"
        fetch = partial(self._host.connection.download, path, max_bytes=MAX_ARCHIVE_BYTES, until=self._stop)
        for name in disk.check_out(
            self._host.settings, self._project_folder() / f"{source.digest}.tar.gz", fetch, root
        ):
            outbox.note(f"left out the link {name}, which leads outside the repository")
        if source.left_out:
            outbox.note(f"some files of commit {source.commit[:10]} were left out. {source.left_out}")
        return Checkout(root, source.commit, name=self._assignment.project)

    def _rule_out_the_host(self, finding: Result | Gap) -> None:
        """A stored result is final, so a full disk or a dead device must not be sent as a kernel's failure."""
        statuses = {finding.status, finding.base_status} if isinstance(finding, Result) else None
        if statuses and statuses <= {"ok", "wrong", "unsupported", None}:
            return
        if trouble := disk.lack_of_room(self._host.settings):
            raise HostTrouble(trouble)
        device = self._assignment.device
        if (statuses is None or statuses & {"crashed", "timed_out"}) and not self._host.inventory.answers(device):
            raise HostTrouble(f"the {device.backend} device {device.name} went down, after {_describe(finding)}")


def _explained(finding: Result | Gap, task: Assignment) -> Result | Gap:
    """A failed build or `bench.py` may only lack what the service left out, which its own message cannot know."""

    def told(message: str | None, *sources: Source | None) -> str | None:
        lacks = " ".join(dict.fromkeys(source.left_out for source in sources if source and source.left_out))
        hint = f"\nSome files were left out. {lacks}"
        return clip(message or "", MAX_MESSAGE - len(hint)) + hint if lacks else message

    if isinstance(finding, Gap):
        changes = {"reason": told(finding.reason, task.head, task.base)} if finding.error else {}
    else:
        changes = {"message": told(finding.message, task.head)} if finding.status == "build_failed" else {}
        if finding.base_status == "build_failed":
            changes["base_message"] = told(finding.base_message, task.base or task.head)
    return finding.model_copy(update=changes)


def _describe(finding: Result | Gap) -> str:
    if isinstance(finding, Gap):
        return finding.reason
    return f"{finding.benchmark} [{label(finding.case | finding.variant)}]: {finding.message or finding.base_message}"

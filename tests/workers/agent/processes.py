"""kernwatch's commands as real processes, each with its log in a file."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import httpx
import psutil

from kernwatch.reports.models import Report
from tests.service.live import wait_for

KERNWATCH = str(Path(sys.executable).with_name("kernwatch"))
LEASE_S = 3


def eventually(condition):
    return wait_for(condition, timeout_s=120)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def environment(**settings):
    """Settings are named as in Python; names in capitals are passed as they are."""
    named = {name if name.isupper() else f"KERNWATCH_{name.upper()}": str(value) for name, value in settings.items()}
    return os.environ | named


def run(*arguments, cwd=None, **settings):
    command = [KERNWATCH, *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), cwd=cwd, capture_output=True, text=True, timeout=240)


class Process(subprocess.Popen):
    def __init__(self, folder, *arguments, prefix=(), **settings):
        self.log_file = folder / f"{arguments[0]}-{uuid4().hex[:8]}.log"
        # setpriv ends it even if the tests are killed.
        command = ["setpriv", "--pdeathsig", "KILL", *prefix, KERNWATCH, *map(str, arguments)]
        with self.log_file.open("w") as log:
            env = environment(**{"measure_ceilings": False} | settings)
            super().__init__(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log)

    def text(self):
        return self.log_file.read_text()

    def events(self, message):
        lines = [line for line in self.text().splitlines(keepends=True) if line.startswith("{") and line[-1] == "\n"]
        return [event for event in map(json.loads, lines) if event["message"].startswith(message)]

    def await_event(self, message, count=1):
        eventually(lambda: len(self.events(message)) >= count or self.poll() is not None)
        assert len(self.events(message)) >= count, self.text()
        return self.events(message)[count - 1]

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def freeze(self):
        self.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.send_signal(signal.SIGCONT)

    def end(self):
        self.kill()
        self.wait()


class Service:
    """`kernwatch serve`, which keeps its address when it is started again."""

    def __init__(self, lab, data, *options, **settings):
        self.lab, self.data, self.options, self.settings = lab, data, options, {"lease_s": LEASE_S} | settings
        self.port = 0
        self.start()

    def start(self, **changes):
        address = self.data / "address"
        address.unlink(missing_ok=True)
        arguments = "serve", "--data", self.data, "--port", self.port, *self.options
        self.process = self.lab.start(*arguments, **self.settings | changes)
        eventually(lambda: (address.exists() and address.read_text()) or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.text()
        self.url = address.read_text().strip()
        self.port = httpx.URL(self.url).port
        self.admin_token = (self.data / "admin-token").read_text().strip()
        httpx.get(f"{self.url}/healthz", timeout=120).raise_for_status()

    def call(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.admin_token}"}
        answer = httpx.request(method, f"{self.url}/api/v1{path}", json=body or None, headers=headers, timeout=120)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def project(self, repository):
        return self.call("POST", "/projects", name=uuid4().hex, repository=str(repository.path))["name"]

    def token(self, role="worker"):
        return self.call("POST", "/tokens", role=role)["token"]

    def submit(self, project, head="main", **fields):
        fields = {"options": {"timeout": 600, "budget": 0.2}} | fields
        return self.call("POST", f"/projects/{project}/jobs", head=head, **fields)["id"]

    def job(self, job_id):
        return self.call("GET", f"/jobs/{job_id}")

    def wait(self, job_id):
        return eventually(lambda: (job := self.job(job_id))["state"] not in ("queued", "running") and job)

    def report(self, job_id):
        return Report.model_validate(self.call("GET", f"/jobs/{job_id}/report"))

    def log(self, job_id):
        return "\n".join(line["text"] for line in self.call("GET", f"/jobs/{job_id}/logs")["items"])

    def task(self, job_id):
        [task] = self.call("GET", f"/jobs/{job_id}/tasks")["items"]
        return task


class Lab:
    """Ends whatever it started."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.end()
            print(f"--- {process.log_file.name}\n{process.text()}")

    def start(self, *arguments, **settings):
        self.processes.append(Process(self.folder, *arguments, **settings))
        return self.processes[-1]

    def service(self, name="data", *, worker=False, **settings):
        return Service(self, self.folder / name, *([] if worker else ["--no-worker"]), **settings)

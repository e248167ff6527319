"""A worker that speaks the real protocol and reports the results that a test chooses."""

import io
import tarfile
import threading
from contextlib import contextmanager
from pathlib import PurePosixPath
from uuid import uuid4

import httpx

from kernwatch.reports.models import Device, Gap, Result
from kernwatch.workers.protocol import PROTOCOL_VERSION, Claim, Finish, Offer, Registration

CPU = Device(backend="c", name="Simulated CPU", hardware="cpu", driver="1.0", compiler="cc 1.0")
GPU = Device(backend="cuda", name="Simulated GPU", hardware="gpu-0", driver="580.1", compiler="nvrtc 13")


def result(assignment, **fields):
    """An `ok` result for the assignment's benchmark and device; a comparison if there is a base."""
    defaults = {
        "benchmark": PurePosixPath(assignment.folders.path).name,
        "case": {"n": 1024},
        "variant": {},
        "backend": assignment.device.backend,
        "device": assignment.device.name,
        "status": "ok",
    }
    if fields.get("status", "ok") == "ok":
        defaults["time_ns"] = 1000.0
        if assignment.base:
            defaults |= {"verdict": "same", "change": 0.0, "interval": (-0.002, 0.002), "threshold": 0.01}
    if assignment.base:
        defaults |= {"base_status": "ok", "base_time_ns": 1000.0}
    return Result(**defaults | fields)


def one_result(assignment):
    return [result(assignment)]


class SimulatedWorker:
    """`measure(assignment)` gives a task's results and gaps. Other keywords are fields of its `Registration`."""

    def __init__(self, url, token, measure=one_result, *, name=None, **registration):
        self.id = uuid4().hex
        self.measure = measure
        self.http = httpx.Client(base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {token}"}, timeout=60)
        usual = {"protocol": PROTOCOL_VERSION, "sandboxed": True, "devices": [CPU]}
        self.registration = Registration(name=name or self.id, **usual | registration)
        self.register()

    def register(self):
        self.http.put(f"/workers/{self.id}", json=self.registration.model_dump(mode="json")).raise_for_status()

    def leave(self):
        self.http.delete(f"/workers/{self.id}").raise_for_status()

    def claim(self, wait_s=0, hardware=None):
        """An assignment, or None."""
        claim = Claim(hardware=hardware or self.registration.devices[0].hardware, wait_s=wait_s)
        answer = self.http.post(f"/workers/{self.id}/claim", json=claim.model_dump())
        return Offer.model_validate_json(answer.raise_for_status().content).assignment

    def send(self, assignment, route, found=(), **fields):
        """The raw answer of `heartbeat`, `results` or `finish`."""
        results = [each for each in found if isinstance(each, Result)]
        body = Finish(results=results, gaps=[each for each in found if isinstance(each, Gap)], **fields)
        return self.http.post(f"/attempts/{assignment.attempt}/{route}", json=body.model_dump(mode="json"))

    def files(self, assignment, source):
        """{path: bytes} of `assignment.head` or `assignment.base`."""
        answer = self.http.get(f"/attempts/{assignment.attempt}/sources/{source.digest}").raise_for_status()
        with tarfile.open(fileobj=io.BytesIO(answer.content)) as archive:
            return {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}

    def complete(self, assignment):
        found = list(self.measure(assignment))
        while len(found) > 500:
            self.send(assignment, "results", found[:500])
            found = found[500:]
        answer = self.send(assignment, "finish", found)
        assert answer.status_code in (200, 409), answer.text

    def drain(self, wait_s=0):
        """Does tasks until none is left, and gives their assignments."""
        done = []
        for hardware in dict.fromkeys(device.hardware for device in self.registration.devices):
            while assignment := self.claim(wait_s, hardware):
                self.complete(assignment)
                done.append(assignment)
        return done

    @contextmanager
    def running(self):
        """Does tasks in the background."""
        stop = threading.Event()

        def work():
            while not stop.is_set():
                self.drain(wait_s=0.25)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

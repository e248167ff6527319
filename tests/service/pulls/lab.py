"""A project that is linked to a repository on the stand-in, with the things that people do there."""

from itertools import count

import pytest

from kernwatch.service.pulls.events import poll
from tests.repositories import Repository, scale_benchmark
from tests.service.live import make_settings
from tests.service.pulls.standin import BOT_TOKEN, SECRET
from tests.service.simulated import result

PUBLIC_URL = "http://dashboard.invalid"
_names = count()


def only(name):
    return pytest.mark.parametrize("forge_name", [name])


def forge_settings(forge):
    values = {"api_url": forge.url, "token": BOT_TOKEN, "webhook_secret": SECRET}
    return {f"{forge.name}_{name}": value for name, value in values.items()}


def bot_settings(folder, forge, database="sqlite", **overrides):
    usual = forge_settings(forge) | {"pull_poll_s": 3600, "public_url": PUBLIC_URL}
    return make_settings(folder, database, **usual | overrides)


def slower(assignment, change=0.25):
    interval = (change - 0.01, change + 0.01)
    return [result(assignment, verdict="slower", change=change, interval=interval, time_ns=1000 * (1 + change))]


def commit_to_pull(repository, files=None, number=1, ref="refs/pull/{}/head"):
    """On the pull request's ref alone, as a fork's commits are."""
    ref = ref.format(number)
    repository.git("checkout", "--quiet", "--detach", ref if repository.git("for-each-ref", ref) else "main")
    sha = repository.commit(files or {"notes.txt": str(next(_names))})
    repository.git("update-ref", ref, sha)
    repository.git("checkout", "--quiet", "main")
    return sha


class Lab:
    def __init__(self, live, forge, folder, **link):
        self.live, self.forge = live, forge
        self.error = "error" if forge.name == "github" else "failure"  # GitLab has one word for both
        self.repository = Repository(folder)
        self.base = self.repository.commit(scale_benchmark(), "Add scale")
        self.hosted = forge.repository(f"Lab/{'Team/' * (forge.name == 'gitlab')}Kernels-{next(_names)}")
        self.project = live.project(self.repository)
        self.link(**link)

    def link(self, **fields):
        fields = {"forge": self.forge.name, "repository": self.hosted.name} | fields
        answer = self.live.api.put(f"/projects/{self.project}/link", json=fields)
        assert answer.is_success, answer.text

    def commit(self, files=None, number=1):
        return commit_to_pull(self.repository, files, number, self.forge.pull_ref)

    def open(self, sha, number=1, **fields):
        """Gives a pull request a commit that exists as its head."""
        self.repository.git("update-ref", self.forge.pull_ref.format(number), sha)
        self.deliver(self.hosted.change_pull(number, "synchronize", sha, **fields))

    def close(self, number=1):
        self.deliver(self.hosted.change_pull(number, "closed", state="closed"))

    def poll(self):
        poll(self.live.service)
        self.live.settle()

    def send(self, delivery):
        return self.live.api.post(f"/webhooks/{self.forge.name}", **delivery)

    def deliver(self, delivery):
        assert self.send(delivery).json() == {"projects": [self.project]}
        self.live.settle()

    def push(self, files=None, number=1, **fields):
        sha = self.commit(files, number)
        self.deliver(self.hosted.change_pull(number, "synchronize", sha, **fields))
        return sha

    def say(self, text, login="maintainer", number=1):
        self.deliver(self.hosted.say(number, login, text))

    def measure(self, *arguments, **options):
        worker = self.live.worker(*arguments, **options)
        done = worker.drain()
        self.live.settle()
        return done

    def jobs(self):
        """Oldest first."""
        items = self.live.api.get(f"/projects/{self.project}/jobs").json()["items"]
        return sorted((job for job in items if job["purpose"] == "pull_request"), key=lambda job: job["id"])

    def states(self):
        return [job["state"] for job in self.jobs()]

    def comment(self, number=1):
        """The only one's text; empty if there is none."""
        comments = self.hosted.bot_comments(number)
        assert len(comments) <= 1
        return comments[0]["body"] if comments else ""

    def status(self, sha):
        return self.hosted.status(sha)["state"]

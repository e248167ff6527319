"""A stand-in for GitLab on loopback, which holds its clients to the documented rules."""

import json
import re
import time
from datetime import UTC, datetime
from urllib.parse import unquote

from tests.service.pulls.standin import SECRET, Grant, Refusal, StandIn

READ_TOKEN = "token-with-read_api"
USERS = {"maintainer": 1, "owner": 2, "perf-bot": 3, "reader": 4, "stranger": 5, "blocked": 6}
LEVELS = {"maintainer": 30, "perf-bot": 30, "reader": 20, "blocked": 40}
LEVELS_IN_THE_GROUP = {"owner": 50}
FORK_ID = 999


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def hook_stamp(iso):
    return f"{iso[:10]} {iso[11:19]} UTC"


def user(name):
    return {"id": USERS[name], "username": name, "state": "blocked" if name == "blocked" else "active"}


def signed(kind, payload, secret=SECRET):
    """The arguments of a POST that delivers a webhook."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return {"content": body, "headers": {"X-Gitlab-Event": kind, "X-Gitlab-Token": secret}}


class GitLab(StandIn):
    name, prefix, git_user = "gitlab", "/api/v4", "oauth2"
    pull_ref = "refs/merge-requests/{}/head"
    signed = staticmethod(signed)
    limit_headers = "RateLimit"

    def __init__(self):
        super().__init__()
        self.grants[READ_TOKEN] = Grant("perf-bot", write=False)

    def repository(self, name):
        return self.repositories.setdefault(name.lower(), Hosted(self, name))

    def page(self, found, path, query):
        size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        following = str(page + 1) if page * size < len(found) else ""
        # It names the host that it is configured with, whatever the address that it was asked at.
        link = {"Link": f'<https://gitlab.invalid{path}?page={following}>; rel="next"'} if following else {}
        return found[(page - 1) * size : page * size], {"X-Next-Page": following} | link

    def route(self, request, token, body, query):
        if (grant := self.grants.get(token)) is None:
            raise Refusal(401, "401 Unauthorized")
        if request == "GET /user":
            return user(grant.login)
        if request == "GET /users":
            return [user(name) for name in USERS if name == query["username"].lower()]
        match = re.fullmatch(r"(\w+) /projects/([^/]+)/(.*)", request)
        wanted = match and unquote(match[2]).lower()
        hosted = next((each for name, each in self.repositories.items() if wanted in (name, str(each.id))), None)
        if hosted is None:
            raise Refusal(404, "404 Project Not Found")
        if match[1] != "GET" and not grant.write:
            raise Refusal(403, {"error": "insufficient_scope", "error_description": "It requires higher privileges."})
        return hosted.route(f"{match[1]} {match[3]}", grant.login, body, query)


class Hosted:
    """One project. The methods that act as a person return the webhook that GitLab would send."""

    def __init__(self, gitlab, name):
        self.gitlab, self.name, self.id = gitlab, name, next(gitlab.ids)
        self.pulls, self.comments, self.parents = {}, {}, {}
        self.pipelines, self.statuses, self.quick_actions = [], [], []
        self.git = None
        self._clock = 0

    def change_pull(self, number, action, head=None, base="main", fork=False, **fields):
        """Takes GitHub's words for the action and the state."""
        self._clock = max(self._clock + 1, int(time.time()) + 1)
        with self.gitlab.lock:
            pull = self.pulls.get(number) or {"iid": number, "id": next(self.gitlab.ids), "state": "opened"}
            pull = {"draft": False, "sha": None} | pull | {"updated_at": stamp(self._clock + 0.5)} | fields
            pull["state"] = {"open": "opened"}.get(pull["state"], pull["state"])
            if head or number not in self.pulls:
                pull |= {"sha": head, "source_branch": f"topic-{number}", "target_branch": base}
                pull |= {"source_project_id": FORK_ID if fork else self.id, "target_project_id": self.id}
            self.pulls[number] = pull
        action = {"opened": "open", "closed": "close", "reopened": "reopen"}.get(action, "update")
        sent = {name: value for name, value in pull.items() if name != "sha"} | {"action": action}
        sent |= {"updated_at": hook_stamp(pull["updated_at"]), "last_commit": pull["sha"] and {"id": pull["sha"]}}
        return self.delivery("Merge Request Hook", object_attributes=sent)

    def say(self, number, login, body, action="create", **fields):
        with self.gitlab.lock:
            note = self._add_note(number, login, body)
            note.update(fields)
        sent = {"id": note["id"], "note": body, "system": note["system"], "action": action}
        sent["created_at"] = hook_stamp(note["created_at"])
        on = {"merge_request" if number in self.pulls else "issue": {"iid": number}}
        return self.delivery("Note Hook", user=user(login), object_attributes=sent, **on)

    def delete_comment(self, comment_id):
        """No webhook tells of this."""
        with self.gitlab.lock:
            del self.comments[comment_id]

    def push(self, branch, after):
        return self.delivery("Push Hook", ref=f"refs/heads/{branch}", after=after)

    def run_pipeline(self, number, kind="head", sha=None, project_id=None):
        """Of a merge request. One for merged results, of kind `merge`, runs on a merge commit."""
        with self.gitlab.lock:
            head = self.pulls[number]["sha"]
            self.parents[sha or head] = ["f" * 40, head] if sha else []
            made = self._add_pipeline(sha or head, f"refs/merge-requests/{number}/{kind}", "merge_request_event")
            made["project_id"] = project_id or self.id
        return self.delivery("Pipeline Hook", object_attributes=made, merge_request={"iid": number})

    def delivery(self, kind, **payload):
        return signed(kind, payload | {"project": {"id": self.id, "path_with_namespace": self.name}})

    def bot_comments(self, number):
        with self.gitlab.lock:
            return [note for note in self._notes(number) if note["author"]["username"] == "perf-bot"]

    def status(self, sha):
        """In GitHub's words."""
        return self._shown([status for status in self.statuses if status["sha"] == sha])

    def gate(self, number):
        """The status in the head pipeline, which is all that a merge check sees."""
        pipeline = self._head_pipeline(self.pulls[number]) or {"id": None}
        return self._shown([status for status in self.statuses if status["pipeline_id"] == pipeline["id"]])["state"]

    def route(self, request, login, body, query):
        if request == "GET merge_requests":
            since = query.get("updated_after", "")[:19]
            listed = [pull for pull in self.pulls.values() if query.get("state", "all") in ("all", pull["state"])]
            return [pull for pull in reversed(listed) if pull["updated_at"] >= since]
        if match := re.fullmatch(r"GET members(/all)?/(\d+)", request):
            levels = LEVELS | (LEVELS_IN_THE_GROUP if match[1] else {})
            for name, level in levels.items():
                if USERS[name] == int(match[2]):
                    return user(name) | {"access_level": level}
        if match := re.fullmatch(r"POST statuses/(\w+)", request):
            return self._add_status(match[1], body)
        if match := re.fullmatch(r"GET repository/commits/(\w+)(/statuses)?", request):
            if not match[2]:
                return {"parent_ids": self.parents.get(match[1], [])}
            wanted = {"sha": match[1]} | {name: query[name] for name in ("name", "ref") if name in query}
            named = [each for each in self.statuses if wanted.items() <= each.items()]
            return list({each["pipeline_id"]: each for each in named}.values())
        match = re.fullmatch(r"(\w+) merge_requests/(\d+)(/notes(?:/(\d+))?)?", request)
        if match and (pull := self.pulls.get(int(match[2]))):
            if not match[3]:
                return pull | {"head_pipeline": self._head_pipeline(pull)}
            return self._route_notes(match[1], pull["iid"], match[4] and int(match[4]), login, body, query)
        raise Refusal(404, "404 Not found")

    def _route_notes(self, method, number, note_id, login, body, query):
        if note_id is None:
            if method == "POST":
                return self._add_note(number, login, body["body"])
            return self._notes(number)[:: 1 if query.get("sort") == "asc" else -1]
        note = self.comments.get(note_id)
        if note not in self._notes(number) or method not in ("PUT", "DELETE"):
            raise Refusal(404, "404 Not found")
        if note["author"]["username"] != login:
            raise Refusal(403, "403 Forbidden")
        return self._write(note, body["body"]) if method == "PUT" else self.comments.pop(note_id)

    def _notes(self, number):
        return [note for note in self.comments.values() if note["noteable_iid"] == number]

    def _add_note(self, number, login, body):
        note = {"id": next(self.gitlab.ids), "noteable_iid": number, "author": user(login), "system": False}
        note["created_at"] = self._write(note, body)["updated_at"]
        self.comments[note["id"]] = note
        if (pull := self.pulls.get(number)) and pull["updated_at"] < stamp(time.time() - 60):
            pull["updated_at"] = note["created_at"]
        return note

    def _write(self, note, body):
        if len(body) > 1_000_000:
            raise Refusal(400, {"message": {"note": ["is too long (maximum is 1000000 characters)"]}})
        outside_code = re.sub(r"(?ms)^```.+?\n```$", "", body)
        self.quick_actions += re.findall(r"(?m)^/(merge|close|approve)\b", outside_code)
        note.update(body=body.replace("\r", "").rstrip(), updated_at=stamp(time.time()))
        return note

    def _add_pipeline(self, sha, ref, source):
        made = {"id": next(self.gitlab.ids), "project_id": self.id, "sha": sha, "ref": ref, "source": source}
        self.pipelines.append(made)
        return made

    def _head_pipeline(self, pull):
        own = f"refs/merge-requests/{pull['iid']}/"
        branch = pull["source_branch"] if pull["source_project_id"] == self.id else None
        found = [
            p for p in self.pipelines if p["ref"] == branch or (p["ref"].startswith(own) and p["source"] != "external")
        ]
        return found[-1] if found else None

    def _add_status(self, sha, fields):
        state = fields["state"]
        if state not in ("pending", "running", "success", "failed", "canceled", "skipped"):
            raise Refusal(400, {"error": "state does not have a valid value"})
        if max(len(fields.get("description", "")), len(fields.get("target_url", ""))) > 255:
            raise Refusal(400, {"message": {"description": ["is too long (maximum is 255 characters)"]}})
        wanted = {"project_id": self.id, "sha": sha, "ref": fields["ref"]}
        wanted |= {"id": fields["pipeline_id"]} if "pipeline_id" in fields else {}
        matching = [pipeline for pipeline in self.pipelines if wanted.items() <= pipeline.items()]
        if "pipeline_id" in fields and not matching:
            raise Refusal(404, "404 Pipeline for pipeline_id, sha and ref Not Found")
        pipeline = matching[-1] if matching else self._add_pipeline(sha, fields["ref"], "external")
        key = {"pipeline_id": pipeline["id"], "name": fields["name"]}
        for old in [each for each in self.statuses if key.items() <= each.items()][-1:]:
            if old["status"] in ("pending", "running"):
                if state in ("pending", old["status"]):
                    raise Refusal(400, f"Cannot transition status via :enqueue from :{old['status']}")
                self.statuses.remove(old)
        self.statuses.append({"target_url": None} | fields | key | {"sha": sha, "status": state})
        return self.statuses[-1]

    def _shown(self, statuses):
        if not statuses:
            return {"state": None, "description": ""}
        last = statuses[-1]
        return last | {"state": {"running": "pending", "failed": "failure"}.get(last["status"], last["status"])}

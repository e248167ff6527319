"""A stand-in for GitHub on loopback, which holds its clients to the documented rules."""

import hmac
import json
import re
import time
from datetime import UTC, datetime
from urllib.parse import unquote, urlencode

import jwt

from tests.service.pulls.standin import BOT_TOKEN, SECRET, Grant, Refusal, StandIn  # noqa: F401

APP_ID = "4242"
ACTIONS_TOKEN, FORK_TOKEN = "token-of-actions", "token-of-actions-on-a-fork"
ROLES = {"maintainer": "write", "owner": "admin", "perf-bot": "write", "reader": "read"}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def signed(kind, payload, secret=SECRET):
    """The arguments of a POST that delivers a webhook."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"content": body, "headers": {"X-GitHub-Event": kind, "X-Hub-Signature-256": signature}}


class GitHub(StandIn):
    name, prefix, git_user = "github", "/api/v3", "x-access-token"
    pull_ref = "refs/pull/{}/head"
    signed = staticmethod(signed)
    limit_headers = "x-ratelimit"

    def __init__(self, app_public_key=None):
        super().__init__()
        self.app_public_key = app_public_key
        self.token_lifetime = 3600
        self.grants[ACTIONS_TOKEN] = Grant("github-actions[bot]")
        self.grants[FORK_TOKEN] = Grant("github-actions[bot]", write=False)
        self.moved = {}
        """Old names of repositories, each with the status that it answers and its new name."""

    def repository(self, name):
        return self.repositories.setdefault(name.lower(), Hosted(self, name))

    def redirect(self, path, target):
        for old, (status, new) in self.moved.items():
            if f"/repos/{old}/" in path:
                raise Refusal(status, "Moved Permanently", {"Location": self.site + target.replace(old, new)})

    def page(self, found, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = f'<{self.site}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return found[(page - 1) * size : page * size], {"Link": link} if page * size < len(found) else {}

    def route(self, request, token, body, query):
        if re.fullmatch(r"GET /app|GET /repos/[^/]+/[^/]+/installation|POST /app/.*", request):
            return self._as_app(request, token)
        grant = self.grants.get(token)
        if grant is None or grant.expires < time.time():
            raise Refusal(401, "Bad credentials")
        if request == "GET /user":
            if grant.login.endswith("[bot]"):
                raise Refusal(403, "Resource not accessible by integration")
            return user(grant.login)
        match = re.fullmatch(r"(\w+) /repos/([^/]+/[^/]+)/(.*)", request)
        if not match or match[2].lower() not in self.repositories:
            raise Refusal(404, "Not Found")
        if match[1] != "GET" and not grant.write:
            raise Refusal(403, "Resource not accessible by integration")
        return self.repositories[match[2].lower()].route(f"{match[1]} {match[3]}", grant.login, body, query)

    def _as_app(self, request, token):
        try:
            claims = jwt.decode(token, self.app_public_key, ["RS256"], issuer=APP_ID, options={"require": ["iat"]})
        except jwt.PyJWTError as error:
            raise Refusal(401, str(error)) from None
        if claims["exp"] > time.time() + 600 or claims["iat"] > time.time() - 59:
            raise Refusal(401, "'exp' is too far in the future, or 'iat' allows for no drift")
        if request == "GET /app":
            return {"slug": "kernwatch-lab"}
        if request.startswith("GET"):
            if request.removeprefix("GET /repos/").removesuffix("/installation").lower() not in self.repositories:
                raise Refusal(404, "Not Found")
            return {"id": 7}
        issued = f"ghs_{next(self.ids)}" + "x" * 500
        self.grants[issued] = Grant("kernwatch-lab[bot]", expires=time.time() + self.token_lifetime)
        return {"token": issued, "expires_at": stamp(self.grants[issued].expires)}


class Hosted:
    """One repository. The methods that act as a person return the webhook that GitHub would send."""

    def __init__(self, github, name):
        self.github, self.name = github, name
        self.pulls, self.comments, self.statuses, self.queue = {}, {}, {}, {}
        self.written_at = {}
        self.git = None
        self._clock = 0

    def change_pull(self, number, action, head=None, base="main", fork=False, **fields):
        self._clock = max(self._clock + 1, int(time.time()) + 1)
        with self.github.lock:
            pull = self.pulls.get(number) or {"number": number, "state": "open", "draft": False}
            pull = pull | {"updated_at": stamp(self._clock)} | fields
            if head:
                source = "stranger/fork" if fork else self.name
                pull["head"] = {"sha": head, "ref": "topic", "repo": {"full_name": source}}
                pull["base"] = {"sha": "0" * 40, "ref": base, "repo": {"full_name": self.name}}
            self.pulls[number] = pull
        return self.delivery("pull_request", action=action, pull_request=pull)

    def say(self, number, login, body):
        with self.github.lock:
            return self._comment_event("created", self._add_comment(number, login, body))

    def delete_comment(self, comment_id):
        with self.github.lock:
            return self._comment_event("deleted", self.comments.pop(comment_id))

    def push(self, branch, after):
        return self.delivery("push", ref=f"refs/heads/{branch}", after=after, deleted=not after.strip("0"))

    def enqueue(self, branch, head, base):
        with self.github.lock:
            self.queue[branch] = head
        group = {"head_sha": head, "head_ref": f"refs/heads/{branch}", "base_sha": base}
        return self.delivery("merge_group", action="checks_requested", merge_group=group)

    def dequeue(self, head):
        with self.github.lock:
            self.queue = {branch: sha for branch, sha in self.queue.items() if sha != head}
        return self.delivery("merge_group", action="destroyed", merge_group={"head_sha": head})

    def delivery(self, kind, **payload):
        return signed(kind, payload | {"repository": {"full_name": self.name}})

    def bot_comments(self, number):
        with self.github.lock:
            found = [comment for comment in self.comments.values() if comment["number"] == number]
        return [c for c in found if c["user"]["login"] == "perf-bot" or c["user"]["type"] == "Bot"]

    def status(self, sha):
        return self.statuses.get(sha, [{"state": None, "description": ""}])[-1]

    def route(self, request, login, body, query):
        if request == "GET pulls":
            return [pull for pull in self.pulls.values() if pull["state"] == query.get("state", "open")]
        if request == "GET issues/comments":
            return [comment for comment in self.comments.values() if comment["updated_at"] >= query.get("since", "")]
        if match := re.fullmatch(r"GET git/matching-refs/heads/(.*)", request):
            branches = [branch for branch in self.queue if branch.startswith(match[1])]
            return [{"ref": f"refs/heads/{branch}", "object": {"sha": self.queue[branch]}} for branch in branches]
        if match := re.fullmatch(r"GET collaborators/([^/]+)/permission", request):
            return {"permission": ROLES.get(unquote(match[1]), "none")}
        if match := re.fullmatch(r"POST statuses/(\w+)", request):
            return self._add_status(match[1], body)
        if (match := re.fullmatch(r"GET pulls/(\d+)", request)) and int(match[1]) in self.pulls:
            return self.pulls[int(match[1])]
        if (match := re.fullmatch(r"(GET|POST) issues/(\d+)/comments", request)) and int(match[2]) in self.pulls:
            if match[1] == "POST":
                return self._add_comment(int(match[2]), login, body["body"])
            return [comment for comment in self.comments.values() if comment["number"] == int(match[2])]
        if (match := re.fullmatch(r"(PATCH|DELETE) issues/comments/(\d+)", request)) and int(match[2]) in self.comments:
            if match[1] == "DELETE":
                return self.comments.pop(int(match[2]))
            return self._write(self.comments[int(match[2])], body["body"])
        raise Refusal(404, "Not Found")

    def _add_status(self, sha, status):
        text = status["description"]
        valid = status["state"] in ("pending", "success", "failure", "error")
        if not valid or len(text) > 140 or max(text, default="") > "\uffff" or len(self.statuses.get(sha, [])) >= 1000:
            raise Refusal(422, "Validation Failed")
        self.statuses.setdefault(sha, []).append(status)
        return status

    def _add_comment(self, number, login, body):
        comment_id = next(self.github.ids)
        page = f"{self.github.site}/{self.name}/{'pull' if number in self.pulls else 'issues'}/{number}"
        comment = {"id": comment_id, "number": number, "user": user(login), "author_association": "NONE"}
        self._write(comment, body)
        comment |= {"html_url": f"{page}#issuecomment-{comment_id}", "created_at": comment["updated_at"]}
        self.comments[comment_id] = comment
        return comment

    def _write(self, comment, body):
        if len(body) > 65_536:
            raise Refusal(422, "Body is too long (maximum is 65536 characters)")
        comment.update(body=body, updated_at=stamp(time.time()))
        self.written_at[comment["number"]] = time.monotonic()
        return comment

    def _comment_event(self, action, comment):
        issue = {"number": comment["number"]} | ({"pull_request": {}} if comment["number"] in self.pulls else {})
        return self.delivery("issue_comment", action=action, issue=issue, comment=comment)

"""A stand-in for GitHub on loopback, which holds its clients to the documented rules."""

import hmac
import json
import re
import threading
import time
from base64 import b64decode
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt

PREFIX = "/api/v3"
APP_ID = "4242"
SECRET = "a webhook secret"
BOT_TOKEN, ACTIONS_TOKEN, FORK_TOKEN = "token-of-a-user", "token-of-actions", "token-of-actions-on-a-fork"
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


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


@dataclass
class Grant:
    login: str
    write: bool = True
    expires: float = float("inf")


@dataclass
class Fault:
    request: str
    status: int | None
    times: int
    takes_effect: bool


class GitHub:
    def __init__(self, app_public_key=None):
        self.app_public_key = app_public_key
        self.token_lifetime = 3600
        self.grants = {
            BOT_TOKEN: Grant("perf-bot"),
            ACTIONS_TOKEN: Grant("github-actions[bot]"),
            FORK_TOKEN: Grant("github-actions[bot]", write=False),
        }
        self.repositories = {}
        self.moved = {}
        """Old names of repositories, each with the status that it answers and its new name."""
        self.requests = []
        self.faults = []
        self.requests_while_limited = 0
        self._limit = None
        self.ids = count(4_000_000_000)  # beyond 32 bits, as real ones are
        self.lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.site = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.site + PREFIX

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def repository(self, name):
        return self.repositories.setdefault(name.lower(), Hosted(self, name))

    def fail(self, request, status=502, times=1, takes_effect=False):
        """Fails the next requests that match a pattern. With no status, the connection is cut."""
        self.faults.append(Fault(request, status, times, takes_effect))

    def limit(self, seconds, style="retry-after", status=403):
        """Refuses everything for `seconds` from the next request, and counts those that come in the meantime."""
        self._limit = {"seconds": seconds, "style": style, "status": status}

    def answer(self, method, target, token, body):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        request = f"{method} {path.removeprefix(PREFIX)}"
        self.requests.append(request)
        self._enforce_limit()
        fault = next((f for f in self.faults if f.times and re.search(f.request, request)), None)
        if fault:
            fault.times -= 1
            if fault.takes_effect:
                self._route(request, token, body, query)
            raise Refusal(fault.status, "Server Error")
        if not path.startswith(PREFIX):
            raise Refusal(404, "Not Found")
        for old, (status, new) in self.moved.items():
            if f"/repos/{old}/" in path:
                raise Refusal(status, "Moved Permanently", {"Location": self.site + target.replace(old, new)})
        found = self._route(request, token, body, query)
        if not isinstance(found, list):
            return found, {}
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = f'<{self.site}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return found[(page - 1) * size : page * size], {"Link": link} if page * size < len(found) else {}

    def git_file(self, name, file, authorization):
        """Serves a private repository by git's plain-file protocol."""
        login, _, token = b64decode(authorization.removeprefix("Basic ")).decode().partition(":")
        if login != "x-access-token" or token not in self.grants:
            return 401, b"", {"WWW-Authenticate": "Basic"}
        repository = self.repositories[name.lower()].git
        if file == "info/refs":
            repository.git("update-server-info")
        path = repository.path / ".git" / file
        return (200, path.read_bytes(), {}) if path.is_file() else (404, b"", {})

    def _enforce_limit(self):
        if not (limit := self._limit):
            return
        if "until" not in limit:
            limit["until"] = time.time() + limit["seconds"]
        elif time.time() < limit["until"]:
            self.requests_while_limited += 1
        else:
            return
        headers = {
            "retry-after": {"retry-after": str(limit["seconds"])},
            "reset": {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(limit["until"]) + 1)},
            "unnamed": {},
        }[limit["style"]]
        raise Refusal(limit["status"], "You have exceeded a secondary rate limit.", headers)

    def _route(self, request, token, body, query):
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
        self.pulls, self.comments, self.statuses = {}, {}, {}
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


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, is_git, file = urlsplit(self.path).path.partition(".git/")
        if is_git:
            self._send(*self.server.github.git_file(name.lstrip("/"), file, self.headers.get("Authorization", "")))
        else:
            self._answer_api()

    def _answer_api(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        github = self.server.github
        with github.lock:
            try:
                answer, headers = github.answer(self.command, self.path, token, body)
                status = 201 if self.command == "POST" else 200
            except Refusal as refusal:
                status, answer, headers = refusal.status, {"message": refusal.message}, refusal.headers
            content = json.dumps(answer).encode()
        if status is not None:
            self._send(status, content, headers)

    def _send(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass

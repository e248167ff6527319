"""What the stand-ins for forges share: a server on loopback with tokens, faults, a rate limit and git."""

import json
import re
import threading
import time
from base64 import b64decode
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

SECRET = "a webhook secret"
BOT_TOKEN = "token-of-a-user"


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


class StandIn:
    """A subclass gives `route` and `page`."""

    def __init__(self):
        self.grants = {BOT_TOKEN: Grant("perf-bot")}
        self.repositories = {}
        self.requests = []
        self.faults = []
        self.requests_while_limited = 0
        self._limit = None
        self.ids = count(4_000_000_000)  # beyond 32 bits, as real ones are
        self.lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.site = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.site + self.prefix

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, request, status=502, times=1, takes_effect=False):
        """Fails the next requests that match a pattern. With no status, the connection is cut."""
        self.faults.append(Fault(request, status, times, takes_effect))

    def limit(self, seconds, style="retry-after", status=429):
        """Refuses everything for `seconds` from the next request, and counts those that come in the meantime."""
        self._limit = {"seconds": seconds, "style": style, "status": status}

    def answer(self, method, target, token, body):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        request = f"{method} {path.removeprefix(self.prefix)}"
        self.requests.append(request)
        self._enforce_limit()
        fault = next((f for f in self.faults if f.times and re.search(f.request, request)), None)
        if fault:
            fault.times -= 1
            if fault.takes_effect:
                self.route(request, token, body, query)
            raise Refusal(fault.status, "Server Error")
        if not path.startswith(self.prefix):
            raise Refusal(404, "Not Found")
        self.redirect(path, target)
        found = self.route(request, token, body, query)
        return self.page(found, path, query) if isinstance(found, list) else (found, {})

    def redirect(self, path, target):
        pass

    def git_file(self, name, file, authorization):
        """Serves a private repository by git's plain-file protocol."""
        login, _, token = b64decode(authorization.removeprefix("Basic ")).decode().partition(":")
        if login != self.git_user or token not in self.grants:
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
            "reset": {
                f"{self.limit_headers}-remaining": "0",
                f"{self.limit_headers}-reset": str(int(limit["until"]) + 1),
            },
            "unnamed": {},
        }[limit["style"]]
        raise Refusal(limit["status"], "You have exceeded a secondary rate limit.", headers)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, is_git, file = urlsplit(self.path).path.partition(".git/")
        if is_git:
            self._send(*self.server.forge.git_file(name.lstrip("/"), file, self.headers.get("Authorization", "")))
        else:
            self._answer_api()

    def _answer_api(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        forge = self.server.forge
        with forge.lock:
            try:
                answer, headers = forge.answer(self.command, self.path, token, body)
                status = 201 if self.command == "POST" else 200
            except Refusal as refusal:
                status, headers = refusal.status, refusal.headers
                answer = refusal.message if isinstance(refusal.message, dict) else {"message": refusal.message}
            content = json.dumps(answer).encode()
        if status is not None:
            self._send(status, content, headers)

    def _send(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass

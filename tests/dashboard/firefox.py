"""A real Firefox, driven through its own Marionette protocol, since Playwright needs a patched build."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.service.live import wait_for

_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True}
_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.call("NewSession", timeouts={"implicit": 60_000})

    def _receive(self):
        return json.loads(self._stream.read(int(b"".join(iter(lambda: self._stream.read(1) or b":", b":")))))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters])
        self._stream.write(f"{len(message)}:{message}".encode())
        self._stream.flush()
        _, _, error, answer = self._receive()
        assert error is None, error
        return answer.get("value") if isinstance(answer, dict) else answer

    def find(self, selector):
        """Waits for it."""
        return self.call("FindElement", using="css selector", value=selector)[_ELEMENT]

    def shown(self, selector):
        """The texts of those that are visible."""
        found = "[...document.querySelectorAll(arguments[0])]"
        script = f"return {found}.filter((each) => each.checkVisibility()).map((each) => each.textContent)"
        return self.call("ExecuteScript", script=script, args=[selector])


@contextmanager
def firefox(profile):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    assert path, "Firefox is not installed: run scripts/setup"
    profile.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--marionette", "--offline", "--no-remote", "--profile", profile]
    port = profile / "MarionetteActivePort"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = "127.0.0.1", int(wait_for(lambda: port.exists() and port.read_text()))
            with socket.create_connection(address, timeout=120) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()

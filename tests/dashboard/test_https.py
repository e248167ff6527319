"""Behind a proxy that ends https, as a shared service is run."""

import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.dashboard.browser import press, sign_in


@contextmanager
def https_proxy(target, folder):
    """Adds no header, so the service sees plain http."""
    files = folder / "certificate.pem", folder / "key.pem"
    subject = "-subj", "/CN=127.0.0.1", "-newkey", "rsa:2048", "-nodes"
    subprocess.run(
        ["openssl", "req", "-x509", *subject, "-out", files[0], "-keyout", files[1]], capture_output=True, check=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as browser,
                socket.create_connection(("127.0.0.1", urlsplit(target).port)) as service,
            ):
                other = {browser: service, service: browser}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_the_cookie_is_secure_and_forms_work(live, browser, tmp_path):
    with https_proxy(live.url, tmp_path) as url, browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(f"{url}/fleet/new")
        sign_in(page, live.admin_token)
        [cookie] = context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
        press(page, "Show the command")
        expect(page.locator("pre")).to_contain_text(f"--server {url}")
        press(page, "Sign out")
        expect(page.get_by_role("link", name="Sign in", exact=True)).to_be_visible()
        assert context.cookies() == []

"""How client commands find the service and their token, and how a refusal becomes a message."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernwatch.cli.errors import refuse

if TYPE_CHECKING:
    import httpx

DEFAULT_DATA = Path(".kernwatch")
DEFAULT_PORT = 8000
TOKEN_FILE = "admin-token"
ADDRESS_FILE = "address"

Server = Annotated[
    str | None,
    typer.Option(
        "--server",
        envvar="KERNWATCH_SERVER",
        metavar="URL",
        help="The service. Default: the one that serves the data folder. The token is in KERNWATCH_TOKEN.",
    ),
]
Data = Annotated[
    Path, typer.Option("--data", envvar="KERNWATCH_DATA_DIR", metavar="DIR", help="A local service's data folder.")
]


def _read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        refuse(f"cannot read {path}: {error.strerror}; pass --server and set KERNWATCH_TOKEN instead")


def check_address(server: str) -> str:
    """The service's root, from an address as someone typed it."""
    import httpx

    try:
        url = httpx.URL(server.strip())
    except httpx.InvalidURL as error:
        refuse(f"{server!r} is not an address: {error}")
    if url.scheme not in ("http", "https") or not url.host:
        refuse(f"the service's address must start with http:// or https://, which {server!r} does not")
    return str(url).rstrip("/").removesuffix("/api/v1")


def check_token(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        refuse("the token holds characters that no token has; copy it again")
    return token


def connect(server: str | None, data: Path) -> "httpx.Client":
    """A client whose paths start after `/api/v1`. The admin token goes only to the data folder's own service."""
    import httpx

    local = _read(data / ADDRESS_FILE)
    address = check_address(server or local or f"http://127.0.0.1:{DEFAULT_PORT}")
    token = os.environ.get("KERNWATCH_TOKEN") or os.environ.get("KERNWATCH_ADMIN_TOKEN")
    if not token and address.replace("//localhost:", "//127.0.0.1:") == local:
        token = _read(data / TOKEN_FILE)
    return httpx.Client(
        base_url=f"{address}/api/v1",
        headers={"Authorization": f"Bearer {check_token(token)}"} if token else {},
        trust_env=address != local,  # a proxy cannot reach this host's loopback
        timeout=httpx.Timeout(600, connect=10),  # a project's first job waits for its repository to be cloned
    )


def call(client: "httpx.Client", method: str, path: str, **arguments: Any) -> "httpx.Response":
    """One request, as `httpx.Client.request` takes it. Anything but success ends the command with exit 2."""
    import httpx

    try:
        return accepted(client.request(method, path, **arguments))
    except httpx.TransportError as error:
        refuse(
            f"cannot reach the service at {client.base_url} ({error or type(error).__name__}); "
            "start it with `kernwatch serve`, or name it with --server or --data"
        )


def accepted(response: "httpx.Response") -> "httpx.Response":
    from kernwatch.reports.refusals import explain

    if response.status_code == 401:
        refuse(f"{explain(response)}; set KERNWATCH_TOKEN, or pass the service's folder with --data")
    if not response.is_success:
        refuse(explain(response))
    return response


def items(client: "httpx.Client", path: str, **params: str) -> Iterator[dict[str, Any]]:
    """Every item of a list, page after page."""
    while True:
        page = call(client, "GET", path, params=params).json()
        yield from page["items"]
        if page["next"] is None:
            return
        params["cursor"] = page["next"]

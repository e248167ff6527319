"""Where repositories are, and keeping the passwords in those addresses out of sight."""

import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

# Each has at most one place for an `@`, so that `redact` cannot take a part of a password for a host or a path.
_HOST = r"(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(:\d+)?"
_FORMS = re.compile(
    rf"https?://([^/?#\s\[\]]*@)?{_HOST}(/[^@?#\s]*)?"
    rf"|(ssh|git)://(\w[\w.+-]*@)?{_HOST}(/[^@\s]*)?"
    r"|(\w[\w.+-]*@)?\w[\w.-]*:(?!//)[^\s:@-][^@\s]*"
    r"|(file://)?/.*"
)
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


def _is_address(text: str) -> bool:
    return bool(_FORMS.fullmatch(text)) and unquote(text).isprintable()


def check_address(address: str) -> str:
    if _is_address(address):
        return address
    raise ValueError(
        "must be an https, http, ssh, git or file URL, user@host:path, or an absolute path on the service. Only an "
        "https or http URL can have a password, with any / ? # [ ] in it percent-encoded"
    )


def redact(text: str) -> str:
    """Without the user and password of any URL in it."""
    return _LOGIN.sub("", text)


def remote_config(address: str) -> dict[str, str]:
    """Git configuration that makes the address `origin`.

    Git passes a URL to its transport as an argument, where `ps` shows it. So the password goes apart, to a credential
    helper that git asks about this host only, even after a redirect.
    """
    if not address.startswith(("https://", "http://")) or (url := urlsplit(address)).username is None:
        return {"remote.origin.url": address}
    site = redact(f"{url.scheme}://{url.netloc}")
    # An empty helper drops the user's own, which would answer first, and store the password.
    others = {"credential.helper": ""} if url.password else {}
    return others | {
        "remote.origin.url": redact(address),
        f"credential.{site}.username": unquote(url.username),
        f"credential.{site}.helper": "!git config kernwatch.login #",
        "kernwatch.login": f"password={unquote(url.password or '')}",
    }


def submodule_address(parent: str, url: str) -> str:
    """What a `url` in `.gitmodules` stands for, with no password."""
    if not url.startswith(("./", "../")):
        return without_password(url)
    address = without_password(parent).rstrip("/")
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            address = re.sub(r"/[^/]*$|(?<=:)[^/:]*$", "", address, count=1)
    return f"{address}{'' if address.endswith(':') else '/'}{url}"


def allowed_address(address: str, allowed: Sequence[str]) -> str | None:
    """If the address is one of those or lies below one, it with that one's password. The longest counts."""
    # A server may read any of these as a step up.
    if not _is_address(address) or re.search(r"\.\.|[%\\]", address):
        return None
    for prefix in sorted(allowed, key=lambda each: len(redact(each)), reverse=True):
        prefix = prefix.rstrip("/").removesuffix(".git")
        rest = address.removeprefix(without_password(prefix))
        if address.startswith(without_password(prefix)) and re.fullmatch(r"\.git/?|(/.*)?", rest):
            return prefix + rest
    return None


def without_password(address: str) -> str:
    """The user of an ssh address is no secret, and is needed."""
    return redact(address) if address.startswith(("https://", "http://")) else address

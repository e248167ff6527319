"""Encrypting secrets for the database, under keys that are never stored in it."""

import hashlib
import os
import secrets
import tempfile
from base64 import urlsafe_b64encode
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from kernwatch.service.errors import InvalidError
from kernwatch.service.settings import Settings

MIN_KEY_LENGTH = 32
REMEDY = "Give the service its earlier key in KERNWATCH_SECRET_KEY, or enter the secret again."


class Keys:
    """The first encrypts, and any of them decrypts."""

    def __init__(self, texts: list[str]) -> None:
        each = [Fernet(urlsafe_b64encode(hashlib.sha256(text.encode()).digest())) for text in texts]
        self._first, self._all = each[0], MultiFernet(each)

    def seal(self, secret: str) -> str:
        return self._first.encrypt(secret.encode()).decode()

    def unseal(self, sealed: str) -> str | None:
        """None if its key is lost."""
        with suppress(InvalidToken):
            return self._all.decrypt(sealed.encode()).decode()
        return None

    def reseal(self, sealed: str) -> str:
        """Under the first key. What cannot be read stays as it is, since its key may yet be found."""
        with suppress(InvalidToken):
            self._first.decrypt(sealed.encode())
            return sealed
        secret = self.unseal(sealed)
        return sealed if secret is None else self.seal(secret)


def load_keys(settings: Settings) -> Keys:
    """Those of the setting, and then those of the data folder. Without the setting, one is made there."""
    file = settings.secret_key_file
    kept = _split(file.read_text(encoding="utf-8-sig", errors="replace"), str(file)) if file.exists() else []
    if settings.secret_key and (given := _split(settings.secret_key.get_secret_value(), "KERNWATCH_SECRET_KEY")):
        return Keys([*given, *kept])
    if settings.admin_token:
        # Replicas share this token and no folder. The prefix keeps the key apart from the token's stored digest.
        token = settings.admin_token.get_secret_value().strip()
        first = hashlib.sha256(f"kernwatch secret key {token}".encode()).hexdigest()
    else:
        first = kept[0] if kept else secrets.token_hex(32)
    keys = list(dict.fromkeys([first, *kept]))
    if keys != kept:
        _write(file, keys)
    return Keys(keys)


def _split(text: str, source: str) -> list[str]:
    keys = text.replace(",", " ").split()
    if any(len(key) < MIN_KEY_LENGTH or not key.isascii() for key in keys):
        raise InvalidError(
            f"Each key in {source} must have at least {MIN_KEY_LENGTH} ASCII characters, with no space or comma. "
            "`openssl rand -hex 32` makes one."
        )
    return keys


def _write(file: Path, keys: list[str]) -> None:
    """It must be on disk before anything that it encrypts is."""
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as new:
        new.write("".join(f"{key}\n" for key in keys))
        new.flush()
        os.fsync(new.fileno())
    Path(new.name).replace(file)

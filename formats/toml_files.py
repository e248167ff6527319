"""TOML files that people write by hand."""

import tomllib
from typing import Any

from kernwatch.formats.entries import BadFile

MAX_TOML_BYTES = 1 << 20


def parse_toml(data: bytes, name: object) -> dict[str, Any]:
    """name: of the file, for the message of a `BadFile`."""
    if len(data) > MAX_TOML_BYTES:
        raise BadFile(f"{name} is over the limit of {MAX_TOML_BYTES >> 20} MiB")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadFile(f"{name} is not saved as UTF-8, as TOML must be") from None
    except (ValueError, RecursionError) as error:
        raise BadFile(f"{name} cannot be read: {error}") from None

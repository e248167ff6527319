"""A project's addresses are stored without their passwords, and whole only in encrypted form."""

from collections.abc import Mapping
from typing import Any

from kernwatch.service.repositories.addresses import without_password
from kernwatch.service.store.keys import REMEDY, Keys
from kernwatch.service.store.tables import Project


def sealed_columns(keys: Keys, values: Mapping[str, Any], passwords: Mapping[str, Any]) -> dict[str, Any]:
    """The columns for these fields of a project, which has `passwords` so far."""
    columns = {**values, "passwords": dict(passwords)}
    for field in values.keys() & {"repository", "submodules_from"}:
        given = values[field]
        whole = given if isinstance(given, list) else [given] if given else []
        plain = [without_password(address) for address in whole]
        columns[field] = plain if isinstance(given, list) else next(iter(plain), None)
        columns["passwords"][field] = {
            shown: keys.seal(address) for shown, address in zip(plain, whole, strict=True) if shown != address
        }
    return columns


def _whole(keys: Keys, project: Project, field: str, address: str) -> str:
    sealed = (project.passwords or {}).get(field, {}).get(address)
    return (sealed and keys.unseal(sealed)) or address


def repository_address(keys: Keys, project: Project) -> str | None:
    """With its password, unless the key to that is lost."""
    return project.repository and _whole(keys, project, "repository", project.repository)


def submodule_addresses(keys: Keys, project: Project) -> list[str]:
    return [_whole(keys, project, "submodules_from", address) for address in project.submodules_from]


def lost_passwords(keys: Keys, project: Project) -> str:
    """Says which cannot be decrypted. Empty if all can."""
    lost = [
        address
        for field in (project.passwords or {}).values()
        for address, sealed in field.items()
        if keys.unseal(sealed) is None
    ]
    return f"The password of {', '.join(lost)} cannot be decrypted. {REMEDY}" if lost else ""

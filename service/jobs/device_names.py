"""The name under which a model of device is pooled, and its series are kept.

It is the one that the model had when first seen, so that no update of its driver or of kernwatch starts a series.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from kernwatch.reports.models import MAX_NAME, Device
from kernwatch.service.store.database import insert
from kernwatch.service.store.tables import DeviceName, Task

_SHARED = 0
_OWN_NAME = "own_name"


def named(session: Session, project_id: int | None, device: Device) -> dict[str, Any]:
    """The device as the service keeps it. A project's own worker can name nothing for another project."""
    name = _name(session, project_id or _SHARED, device) if device.model else device.name
    return device.model_dump(mode="json") | {"name": name, _OWN_NAME: device.name}


def as_registered(device: Mapping[str, Any]) -> dict[str, Any]:
    """The device as its worker knows it."""
    return {**device, "name": device.get(_OWN_NAME, device["name"])}


def _name(session: Session, scope: int, device: Device) -> str:
    rows = select(DeviceName.name).where(DeviceName.scope.in_({scope, _SHARED}), DeviceName.backend == device.backend)
    known = rows.where(DeviceName.model == device.model).order_by(DeviceName.scope.desc()).limit(1)
    if name := session.scalar(known):
        return name
    digest = hashlib.sha256(device.model.encode()).hexdigest()[:16]
    choices = [device.name, f"{device.name} [{device.model}]"[:MAX_NAME], f"{device.name[: MAX_NAME - 20]} [{digest}]"]
    measured_before = exists().where(Task.backend == device.backend, Task.device == device.former_name)
    if device.former_name and session.scalar(select(measured_before)):
        choices.insert(0, device.former_name)
    for choice in choices:
        if not session.scalar(rows.where(DeviceName.name == choice).limit(1)):
            row = {"scope": scope, "backend": device.backend, "model": device.model, "name": choice}
            session.execute(insert(session, DeviceName).on_conflict_do_nothing(), row)  # another replica may be first
        if name := session.scalar(known):
            return name
    return choices[-1]

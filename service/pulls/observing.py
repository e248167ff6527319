"""Keeping a pull request's row as the forge has it, whatever order the news comes in."""

from dataclasses import asdict
from typing import Literal

from sqlalchemy.orm import Session

from kernwatch.service.forges.contract import PullState
from kernwatch.service.pulls.tables import Pull
from kernwatch.service.store.database import insert


def observe(
    session: Session, project_id: int, state: PullState, *, fresh: bool = False
) -> Literal["changed", "unchanged", "unclear"]:
    """`fresh` says that the forge was just asked. Otherwise two states from the same second can't be put in order."""
    facts = asdict(state)
    added = insert(session, Pull).values(project_id=project_id, **facts).on_conflict_do_nothing()
    if session.scalar(added.returning(Pull.number)):
        return "changed"
    pull = session.get_one(Pull, (project_id, state.number), with_for_update=True)
    if state.updated_at < pull.updated_at:
        return "unchanged"
    differs = any(getattr(pull, name) != value for name, value in facts.items() if name != "updated_at")
    if differs and state.updated_at == pull.updated_at and not fresh:
        return "unclear"
    for name, value in facts.items():
        setattr(pull, name, value)
    return "changed" if differs else "unchanged"

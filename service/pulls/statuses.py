"""What a commit's status should say. A commit has one, however many pull requests and queue entries have it as head."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernwatch.service.forges.registry import FORGES
from kernwatch.service.pulls.links import LinkRequest
from kernwatch.service.pulls.notices import Notice, notice_for, queue_notice
from kernwatch.service.pulls.tables import Pull, QueueEntry

_WORST_FIRST = ("failure", "error", "pending", "success")
_ABOUT_TO_START = Notice("pending", "waiting to be measured", "")


def concerned_pulls(session: Session, project_id: int, sha: str) -> list[Pull]:
    """The open ones with this head. A closed one has a say only if there are none, and then a measured one first."""
    pulls = session.scalars(select(Pull).filter_by(project_id=project_id, head=sha).order_by(Pull.number)).all()
    return [pull for pull in pulls if pull.open] or [pull for pull in pulls if _is_measured(pull)] or list(pulls)


def status_of(
    session: Session,
    pulls: list[Pull],
    entry: QueueEntry | None,
    link: LinkRequest,
    public_url: str | None,
    known: dict[tuple[int, str], Notice],
) -> Notice | None:
    """The worst of their notices, so that one's pass never opens another's gate.

    known: notices that were just made, by pull request number and subject. Making one reads a whole report.
    """
    measured = {pull.subject for pull in pulls if _is_measured(pull)}
    said = [(entry.number, queue_notice(session, entry, link, public_url) or _ABOUT_TO_START)] if entry else []
    for pull in pulls:
        notice = known.get((pull.number, pull.subject)) or notice_for(session, pull, link, public_url)
        notice = notice or (_ABOUT_TO_START if pull.open else None)
        if notice is None or (entry and not pull.open):
            continue
        # A draft or a fork need not hold up the very comparison that it waits for.
        if notice.state != "pending" or _is_measured(pull) or pull.subject not in measured:
            said.append((pull.number, notice))
    if not said:
        return None
    number, worst = min(said, key=lambda each: _WORST_FIRST.index(each[1].state))
    whose = f"{FORGES[link.forge].sign}{number}: " if len(said) > 1 else ""
    return Notice(worst.state, whose + worst.description, "", worst.url)


def _is_measured(pull: Pull) -> bool:
    return pull.round_for == pull.subject and pull.job_id is not None

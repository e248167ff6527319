"""Tokens, and what their holders may do. Only a token's digest is stored."""

import hashlib
import secrets
from dataclasses import dataclass

from sqlalchemy import ColumnElement, or_, select, true, update
from sqlalchemy.orm import Session
from starlette.datastructures import Address

from kernwatch.service.context import Service
from kernwatch.service.errors import ForbiddenError, NotFoundError, UnauthorizedError
from kernwatch.service.store.database import insert
from kernwatch.service.store.locks import lock_rows
from kernwatch.service.store.tables import Pool, Project, Role, Token, Worker, now

_GRANTS: dict[Role, tuple[Role, ...]] = {
    "admin": ("admin", "submit", "read", "worker"),
    "submit": ("submit", "read"),
    "read": ("read",),
    "worker": ("worker",),
}
FIRST_TOKEN = "first admin token"


@dataclass(frozen=True)
class Caller:
    """Whoever sent a request; without a token, anyone."""

    token_id: int | None = None
    role: Role | None = None
    project_id: int | None = None
    name: str = ""

    def has(self, role: Role) -> bool:
        return self.role is not None and role in _GRANTS[self.role]

    def may(self, role: Role, project: Project | None = None) -> bool:
        """Without a project, asks about the whole service."""
        if role == "read" and project is not None and project.public:
            return True
        return self.has(role) and self.project_id in (None, project and project.id)

    def require(self, role: Role, project: Project | None = None) -> None:
        if self.may(role, project):
            return
        if self.role is None:
            raise UnauthorizedError(f"This needs a token with the {role} role, sent as `Authorization: Bearer TOKEN`.")
        if self.has(role):
            raise ForbiddenError("This token is limited to one project, and cannot do this.")
        raise ForbiddenError(f"This needs a token with the {role} role; yours has {self.role}.")

    def readable(self) -> ColumnElement[bool]:
        """A condition on `Project`."""
        if not self.has("read"):
            return Project.public.is_(True)
        return true() if self.project_id is None else or_(Project.public, Project.id == self.project_id)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _new_secret() -> str:
    return f"kw_{secrets.token_urlsafe(32)}"


def create_token(session: Session, role: Role, *, name: str = "", project: Project | None = None) -> tuple[Token, str]:
    """The token's row, and its secret, which cannot be had again."""
    secret = _new_secret()
    token = Token(digest=_digest(secret), name=name, role=role, project_id=project and project.id)
    session.add(token)
    session.flush()
    return token, secret


def revoke_token(session: Session, token_id: int) -> None:
    token = session.get(Token, token_id)
    if token is None:
        raise NotFoundError(f"There is no token {token_id}.")
    token.revoked_at = token.revoked_at or now()
    lock_rows(session, Worker, Worker.token_id == token_id)
    session.execute(update(Worker).where(Worker.token_id == token_id).values(stopped=True, online_until=now()))
    lock_rows(session, Pool, Pool.token_id == token_id)
    session.execute(update(Pool).where(Pool.token_id == token_id).values(online_until=now()))


def authenticate(service: Service, secret: str, client: Address | None) -> Caller:
    """An address that keeps guessing gets no more tokens looked up, but for those known to have been good.

    So it does not lock out the workers that share its address behind NAT or a proxy.
    """
    digest, host = _digest(secret.strip()), client.host if client else ""
    if digest not in service.accepted_tokens:
        service.unknown_tokens.check(host)
    columns = Token.id, Token.role, Token.project_id, Token.name
    with service.database.read() as session:
        row = session.execute(select(*columns).where(Token.digest == digest, Token.revoked_at.is_(None))).first()
    if row is None:
        service.unknown_tokens.count(host)
        raise UnauthorizedError("The token is unknown or was revoked. Ask an admin for a new one.")
    service.accepted_tokens.add(digest)
    return Caller(*row)


def install_admin_token(service: Service) -> str:
    """Makes the configured token, or else the one in the data folder, an admin's. A revoked one stays revoked."""
    settings = service.settings
    if settings.admin_token is not None:
        secret = settings.admin_token.get_secret_value().strip()
    else:
        file = settings.admin_token_file
        file.touch(mode=0o600)
        secret = file.read_text().strip()
        if not secret:
            secret = _new_secret()
            file.write_text(f"{secret}\n")
    with service.database.write() as session:
        token = insert(session, Token).values(digest=_digest(secret), name=FIRST_TOKEN, role="admin")
        session.execute(token.on_conflict_do_nothing())
    return secret

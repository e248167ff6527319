"""What every part of the service is handed."""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from anyio import CapacityLimiter

from kernwatch.service.errors import InvalidError
from kernwatch.service.repositories.git import check_git
from kernwatch.service.repositories.mirrors import Mirror
from kernwatch.service.repositories.passwords import lost_passwords, repository_address
from kernwatch.service.settings import Settings
from kernwatch.service.store.database import Database
from kernwatch.service.store.tables import Project
from kernwatch.service.store.wakeups import Wakeups
from kernwatch.service.throttle import Throttle

MAX_UNKNOWN_TOKENS_PER_MINUTE = 300
MAX_READERS_FETCHES_PER_MINUTE = 30


@dataclass
class Service:
    settings: Settings
    database: Database
    on_job_end: Sequence[Callable[["Service", int], None]] = ()
    git_credentials: Sequence[Callable[["Service", Project], Mapping[str, str]]] = ()
    wakeups: Wakeups = field(default_factory=Wakeups)
    """For workers' long polls."""
    reserved_threads: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(16))
    calls_waiting: threading.Event = field(default_factory=threading.Event)
    accepted_tokens: set[str] = field(default_factory=set)
    """The digests of those that this replica has accepted, which `unknown_tokens` never holds up."""

    def __post_init__(self) -> None:
        self.unknown_tokens = Throttle(MAX_UNKNOWN_TOKENS_PER_MINUTE, "unknown tokens from one address")
        self.submissions = Throttle(self.settings.max_jobs_per_minute, "jobs for one project")
        # Anyone may read a public project, and must not be able to flood its git host or occupy all threads.
        self.readers_fetches = Throttle(MAX_READERS_FETCHES_PER_MINUTE, "fetches for one project's readers")
        self.fetching_readers = threading.BoundedSemaphore(4)

    def mirror(self, project: Project) -> Mirror:
        keys = self.database.keys
        if (address := repository_address(keys, project)) is None:
            raise InvalidError(f"Project {project.name!r} has no repository. An admin can give it one.")
        name = f"{project.id}-{hashlib.sha256(project.name.encode()).hexdigest()[:8]}.git"
        path = self.settings.data_dir.resolve() / "mirrors" / name

        def credentials() -> dict[str, str]:
            return {key: value for source in self.git_credentials for key, value in source(self, project).items()}

        return Mirror(path, address, self.settings.git_timeout_s, credentials, lost_passwords(keys, project))


def open_service(settings: Settings) -> Service:
    """Opens and migrates the database. It starts nothing: background work runs with the app."""
    check_git()
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    database = Database(settings)
    database.migrate()
    return Service(settings, database)

"""The benchmarks that a commit has, found without running any of its code."""

import glob
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath

from kernwatch.reports.models import MAX_NAME, Commit, clip
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, RepositoryError
from kernwatch.service.jobs.sources import describe_sources
from kernwatch.service.repositories.mirrors import Mirror
from kernwatch.service.store.tables import Project
from kernwatch.service.web.bodies import View
from kernwatch.workers.task import BENCH_FILE, Options, declared_name


class Listed(View):
    name: str
    """Its folder's, unless `name=` is a plain string in its `bench.py`."""
    folder: str

    @property
    def pattern(self) -> str:
        """Matches the name in a list of filters, which blanks and commas divide."""
        return "".join("?" if letter.isspace() or letter == "," else letter for letter in glob.escape(self.name))


class Catalogue(View):
    commit: Commit
    benchmarks: list[Listed]


@lru_cache(maxsize=4096)
def _declared(mirror: Mirror, commit: str, folder: str) -> str | None:
    with suppress(RepositoryError):  # a name that is not UTF-8 was changed in the listing
        return declared_name(mirror.git("cat-file", "blob", f"{commit}:{PurePosixPath(folder, BENCH_FILE)}"))
    return None


def list_benchmarks(service: Service, project: Project, ref: str) -> Catalogue:
    mirror = service.mirror(project)
    try:
        sha = mirror.resolve(ref)
    except InvalidError:
        # A bare repository's HEAD often names a branch that nobody pushed.
        tips = mirror.branches()
        if ref != "HEAD" or not tips:
            raise
        sha = tips.get("main") or tips.get("master") or next(iter(tips.values()))
    sources = describe_sources(service, project, sha, None, Options(), with_lfs=False)
    folders = [each.path for each in sources.benchmarks]
    names = (_declared(mirror, sha, folder) or PurePosixPath(folder).name or project.name for folder in folders)
    return Catalogue(
        commit=Commit(sha=sha, subject=mirror.commit(sha).subject),
        benchmarks=[
            Listed(name=clip(name, MAX_NAME), folder=folder) for name, folder in zip(names, folders, strict=True)
        ],
    )

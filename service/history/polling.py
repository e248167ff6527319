"""The history's regular work: new commits, alerts that a crash left stale, and webhooks that did not answer."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from operator import itemgetter

from sqlalchemy import select

from kernwatch.service.calls.durable import durable
from kernwatch.service.context import Service
from kernwatch.service.errors import ServiceError
from kernwatch.service.history.alerts.updating import update_alerts
from kernwatch.service.history.alerts.webhook import announce_soon
from kernwatch.service.history.branches.scheduling import measure_new_commits
from kernwatch.service.history.branches.syncing import sync_branches
from kernwatch.service.history.tables import AlertWebhook, Branch, Series
from kernwatch.service.store.tables import Project, now

logger = logging.getLogger(__name__)

# A series that changed more lately than this probably has an import still at work on it.
ABANDONED_S = 120
PARALLEL_FETCHES = 4


def _poll_project(service: Service, project: Project) -> None:
    try:
        for branch in sync_branches(service, project):
            if branch.poll:
                measure_new_commits(service, branch)
    except ServiceError as error:
        logger.warning("Could not poll project %s: %s", project.name, error)


@durable("history.poll")
def poll(service: Service) -> None:
    with service.database.read() as session:
        polled = Project.id.in_(select(Branch.project_id).where(Branch.poll)), Project.repository.is_not(None)
        projects = session.scalars(select(Project).where(*polled)).all()
        abandoned = select(Series.project_id, Series.id).where(Series.stale_at < now(-ABANDONED_S))
        stale = sorted(session.execute(abandoned).all())
        hooked = session.scalars(select(AlertWebhook.project_id)).all()
    with ThreadPoolExecutor(PARALLEL_FETCHES) as pool:
        list(pool.map(partial(_poll_project, service), projects))
    for project_id, rows in groupby(stale, itemgetter(0)):
        update_alerts(service, project_id, (series_id for _, series_id in rows))
    for project_id in hooked:
        announce_soon(service, project_id)

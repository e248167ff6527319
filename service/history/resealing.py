"""At start, every stored secret moves to the newest key, and those that no key opens are named."""

import logging

from sqlalchemy import select

from kernwatch.service.context import Service
from kernwatch.service.history.alerts.webhook import UNREADABLE
from kernwatch.service.history.tables import AlertWebhook
from kernwatch.service.repositories.passwords import lost_passwords
from kernwatch.service.store.tables import Project

logger = logging.getLogger(__name__)


def reseal_secrets(service: Service) -> None:
    keys = service.database.keys
    with service.database.write() as session:
        for project in session.scalars(select(Project).order_by(Project.id).with_for_update(key_share=True)).all():
            project.passwords = {
                field: {address: keys.reseal(sealed) for address, sealed in each.items()}
                for field, each in project.passwords.items()
            }
            if lost := lost_passwords(keys, project):
                logger.warning("Project %s: %s", project.name, lost)
            if webhook := session.get(AlertWebhook, project.id, with_for_update=True):
                webhook.url, webhook.secret = keys.reseal(webhook.url), webhook.secret and keys.reseal(webhook.secret)
                if keys.unseal(webhook.url) is None:
                    logger.warning("Project %s: %s", project.name, UNREADABLE)

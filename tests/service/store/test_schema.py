"""No request that the OpenAPI description suggests, valid or not, is a server error."""

import os
import socket
from contextlib import contextmanager

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from kernwatch.service.access import projects
from kernwatch.service.errors import RepositoryError
from kernwatch.service.repositories import mirrors
from kernwatch.service.repositories.git import git
from tests.service.live import make_settings, serve
from tests.service.postgres import free_port, shared_postgres

EXAMPLES = int(os.environ.get("SCHEMA_EXAMPLES", "10"))


@contextmanager
def nowhere_but(repository, ports):
    """Generated addresses get stored, but neither git nor an HTTP client may go to one."""
    resolve = socket.getaddrinfo

    def own_hosts(host, port, *arguments, **options):
        if host != "127.0.0.1" or port not in ports:
            raise socket.gaierror("not an address of this test")
        return resolve(host, port, *arguments, **options)

    def own_git(folder, *arguments, config=None, **options):
        if "ls-remote" in arguments or "fetch" in arguments:
            address = (config or {}).get("remote.origin.url") or arguments[-2]
            if address != str(repository.path):
                raise RepositoryError("not an address of this test")
        return git(folder, *arguments, config=config, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", own_hosts)
        patch.setattr(mirrors, "git", own_git)
        patch.setattr(projects, "git", own_git)
        yield


@pytest.mark.filterwarnings("ignore:Do not use the `random` module")  # schemathesis does
def test_no_generated_request_is_a_server_error(tmp_path, repository):
    # PostgreSQL is the stricter of the two about text and numbers.
    port = free_port()
    config = make_settings(tmp_path / "data", "postgresql")
    with nowhere_but(repository, {port, shared_postgres().port}), serve(config, port=port) as live:
        worker = live.worker(token=live.admin_token)
        project = live.project(repository)
        job_id = live.submit(project, base="main~1")
        worker.drain()
        live.submit(project)
        real = {"name": project, "id": job_id, "worker": worker.id, "attempt": worker.claim().attempt}

        schema = schemathesis.openapi.from_dict(live.app.openapi())
        operations = [each.ok() for each in schema.get_all_operations()]
        # What would spoil the rows that the other operations need goes last.
        operations.sort(key=lambda each: (each.method == "delete", each.path.endswith(("finish", "cancel", "{name}"))))
        statuses = set()
        with requests.Session() as session:
            session.trust_env = False
            session.headers["Authorization"] = f"Bearer {live.admin_token}"
            for operation in operations:
                statuses |= exercise(operation, session, live.url, real)
    assert {200, 201, 404, 422} <= statuses


def exercise(operation, session, url, real):
    statuses = set()
    modes = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(case=modes, use_real=st.sampled_from([True, True, False]))
    def send(case, use_real):
        if use_real and case.path_parameters:
            case.path_parameters.update({name: real[name] for name in case.path_parameters.keys() & real.keys()})
        if isinstance(case.body, dict):
            chosen = {"head": "main", "protocol": 1}
            case.body.update({name: chosen[name] for name in case.body.keys() & chosen.keys() if use_real})
        if operation.path.endswith("claim") and isinstance(case.body, dict):
            case.body["wait_s"] = 0
        case.headers.pop("Authorization", None)
        answer = case.call(base_url=url, session=session, timeout=60)
        assert answer.status_code < 500, case.as_curl_command()
        statuses.add(answer.status_code)

    send()
    return statuses

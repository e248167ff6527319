"""Commit statuses, which GitLab keeps as jobs of a pipeline.

A merge request looks only at its head pipeline. A status posted anywhere else is not seen or, worse, starts a pipeline
that takes the head pipeline's place and hides a failed test. So each status is posted into that pipeline.
"""

from dataclasses import dataclass

from kernwatch.reports.models import clip
from kernwatch.service.forges.contract import Forbidden, ForgeError, Missing, StatusState
from kernwatch.service.forges.gitlab.account import Account
from kernwatch.service.forges.gitlab.payloads import Commit, MergeRequest, Status

_STATES = {"pending": "pending", "success": "success", "failure": "failed", "error": "failed"}
# Of a description, and of an address.
_MAX_LENGTH = 255


@dataclass(frozen=True)
class _Place:
    project_id: int
    sha: str
    ref: str
    pipeline_id: int | None = None


def head_ref(number: int) -> str:
    return f"refs/merge-requests/{number}/head"


def post_status(
    account: Account, request: MergeRequest, sha: str, name: str, state: StatusState, description: str, url: str | None
) -> None:
    url = url if url and len(url) <= _MAX_LENGTH else None
    status = Status(status=_STATES[state], description=clip(description, _MAX_LENGTH), target_url=url)
    try:
        _post(account, _place_for(account, request, sha), name, status)
    except (Forbidden, Missing):
        if not request.fork:
            raise
        # The fork is not ours to write to. The commit has its status here, though no merge check looks at it.
        _post(account, _Place(request.target_project_id, sha, head_ref(request.iid)), name, status)


def _place_for(account: Account, request: MergeRequest, sha: str) -> _Place:
    if pipeline := request.head_pipeline:
        # A pipeline for merged results, or in a merge train, runs on a merge of the head.
        merges = pipeline.ref.startswith("refs/merge-requests/") and pipeline.ref != head_ref(request.iid)
        commit = f"/projects/{pipeline.project_id}/repository/commits/{pipeline.sha}"
        if pipeline.sha == sha or (merges and sha in account.get(commit, Commit).parent_ids):
            return _Place(pipeline.project_id, pipeline.sha, pipeline.ref, pipeline.id)
    if request.source_project_id is None:
        raise Missing("The fork was deleted.")
    return _Place(request.source_project_id, sha, request.source_branch)


def _post(account: Account, place: _Place, name: str, status: Status) -> None:
    project = f"/projects/{place.project_id}"
    fields: dict[str, object] = {"name": name, "ref": place.ref, "description": status.description}
    if status.target_url:
        fields["target_url"] = status.target_url
    states = [status.status, "running"] if status.status == "pending" else [status.status]
    if place.pipeline_id is not None:
        fields["pipeline_id"] = place.pipeline_id
    # Repeating a finished status would add a job each time.
    listed = f"{project}/repository/commits/{place.sha}/statuses"
    there = {each.pipeline_id or 0: each for each in account.each(listed, list[Status], name=name, ref=place.ref)}
    held = there.get(place.pipeline_id or max(there, default=0))
    text = status.description, status.target_url
    if held and held.status in states and (held.description, held.target_url) == text:
        return
    # An unfinished status takes new text only along with a new state, and `running` is the last that it has.
    for state in states:
        try:
            account.send("POST", f"{project}/statuses/{place.sha}", state=state, **fields)
        except ForgeError as error:
            if status.status != "pending" or "Cannot transition" not in str(error):
                raise
        else:
            return

import re
import shlex

import pytest
from playwright.sync_api import expect

from kernwatch.dashboard import mount
from tests.dashboard.browser import open_as, press
from tests.dashboard.reports import MARKUP
from tests.dashboard.test_access import sign_in
from tests.service.history.lab import unpaired
from tests.service.live import serve
from tests.service.pulls.github import GitHub, signed
from tests.service.pulls.gitlab import GitLab
from tests.service.pulls.lab import bot_settings, forge_settings

HISTORY = b"benchmark,commit,timestamp,value,unit\ncopy,c1,2024-01-01,1.5,ms\ncopy,c2,2024-01-02,2,ms\n"


@pytest.fixture(scope="module")
def github():
    with GitHub() as github:
        yield github


@pytest.fixture(scope="module")
def gitlab():
    with GitLab() as gitlab:
        yield gitlab


@pytest.fixture(scope="module")
def running_service(github, gitlab, tmp_path_factory):
    settings = bot_settings(tmp_path_factory.mktemp("service"), github, public_url=None, **forge_settings(gitlab))
    with serve(settings, prepare=mount) as service:
        yield service


def expect_refused(page, label, typed, reason):
    field = page.get_by_label(label, exact=True)
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_have_value(typed)
    expect(page.get_by_role("alert")).to_contain_text(reason)


def test_a_project_is_added_changed_and_removed(live, page):
    taken, address = live.project(), "https://me:hunter2@git.invalid/kernels"
    open_as(page, live, "/new-project")
    for name, repository, wrong, reason in (
        (MARKUP, "", "Name", "not in the form that is needed"),
        (taken, "", "Name", "exists already"),
        ("mine", "kernels", "Repository", "must be an https"),
        ("mine", "/absent/kernels", "Repository", "cannot read a git repository"),
    ):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Repository", exact=True).fill(repository)
        press(page, "Add the project")
        expect_refused(page, wrong, name if wrong == "Name" else repository, reason)

    page.goto(f"{live.url}/projects/{taken}/settings")
    page.get_by_label("Repository", exact=True).fill(address)
    press(page, "Save")
    expect(page.get_by_label("Repository", exact=True)).to_have_value("https://git.invalid/kernels")
    page.get_by_label("Private").check()
    page.locator("summary").click()
    page.get_by_label("Paths").fill("kernels\n\n include ")
    with page.expect_navigation():
        press(page, "Save")
    stored = live.project_row(taken)
    assert (live.service.mirror(stored).address, stored.public, stored.paths) == (
        address,
        False,
        ["kernels", "include"],
    )

    press(page, "Remove the project")
    page.get_by_role("link", name="Cancel").click()
    press(page, "Remove the project")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Remove the project {taken}?")
    assert live.api.get(f"/projects/{taken}").is_success
    press(page, "Remove the project")
    page.wait_for_url("**/projects")
    assert live.api.get(f"/projects/{taken}").status_code == 404


def test_a_token_is_shown_once_and_revoked(live, page):
    open_as(page, live, "/tokens")
    page.get_by_label("What it is for").fill("nightly")
    page.get_by_label("Role").select_option("admin")
    press(page, "Make the token")
    secret = page.locator("pre").inner_text()
    page.context.grant_permissions(["clipboard-read"])
    press(page, "Copy the token")
    assert page.evaluate("navigator.clipboard.readText()").strip() == secret
    page.reload()
    row = page.get_by_role("row", name="nightly")
    expect(row).to_have_count(1)
    assert secret not in page.content()

    row.get_by_role("button").click()
    assert live.client(secret).get("/tokens").is_success
    press(page, "Revoke")
    expect(row).to_contain_text("revoked")
    assert live.client(secret).get("/tokens").status_code == 401


def test_a_branch_is_followed_changed_backfilled_and_dropped(live, lab, page):
    lab.commits([1000] * 3)
    lab.follow(options={"budget": 9})
    open_as(page, live, f"/projects/{lab.name}/settings/branches")
    page.get_by_label("Branch", exact=True).fill("mian")
    press(page, "Follow")
    expect_refused(page, "Branch", "mian", "no branch")

    page.get_by_role("link", name="Edit main").click()
    for typed in ("0", "5"):
        page.get_by_label("Commits at once").fill(typed)
        page.get_by_label("Look for new commits").uncheck()
        press(page, "Save")
        expect(page.locator("[role=alert], [role=status]:visible")).to_have_text(
            "Give 1 or more." if typed == "0" else "Saved."
        )
    [branch] = lab.items("/branches")
    assert (branch["max_commits"], branch["poll"], branch["options"]["budget"]) == (5, False, 9)

    page.get_by_label("Oldest commit").fill("main~3")
    press(page, "Measure them")
    page.wait_for_url("**/jobs?*")
    assert (lab.first, lab.repository.git("rev-parse", "main~2")) in lab.work()
    page.go_back()
    press(page, "Stop following main")
    press(page, "Stop following")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    expect(page.get_by_role("heading", name="Followed")).to_have_count(0)


def test_the_bot_is_linked_and_its_last_delivery_shown(live, github, page, repository):
    name = live.project(repository)
    github.repository("lab/kernels")
    open_as(page, live, f"/projects/{name}/settings/bot")
    page.get_by_label("Repository", exact=True).fill("lab/absent")
    press(page, "Link")
    expect_refused(page, "Repository", "lab/absent", "Cannot read the pull requests")
    page.get_by_label("Repository", exact=True).fill("https://github.com/Lab/Kernels.git")
    press(page, "Link")
    delivery = page.get_by_role("row", name="Last delivery")
    expect(delivery).to_contain_text("none yet")

    ping = {"repository": {"full_name": "Lab/Kernels"}}
    wrong = signed("ping", ping, secret="another")
    for sent, shown in ((wrong, "signature is wrong"), (signed("ping", ping), "worked"), (wrong, "signature is wrong")):
        live.api.post("/webhooks/github", **sent)
        page.reload()
        expect(delivery).to_contain_text(shown)
    for _ in range(2):
        with page.expect_navigation():
            press(page, "Unlink")
    assert live.api.get(f"/projects/{name}/link").status_code == 404


def test_a_gitlab_project_in_a_subgroup_is_linked_by_a_pasted_address(live, gitlab, page, repository):
    gitlab.repository("lab/team/kernels")
    open_as(page, live, f"/projects/{live.project(repository)}/settings/bot")
    page.get_by_label("Hosted on").select_option("GitLab")
    page.get_by_label("Repository", exact=True).fill("https://git.invalid/Lab/Team/Kernels/-/merge_requests")
    press(page, "Link")
    expect(page.get_by_role("heading", name="Linked to lab/team/kernels on GitLab")).to_be_visible()
    expect(page.get_by_text("/api/v1/webhooks/gitlab")).to_be_visible()


def test_a_file_is_previewed_and_then_imported(live, page):
    name = live.project()
    open_as(page, live, f"/projects/{name}/import", live.token("submit", name))
    page.get_by_label("File", exact=True).set_input_files({"name": "h.csv", "mimeType": "text/csv", "buffer": HISTORY})
    page.get_by_label("Device").fill("H100")
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was imported")
    page.get_by_label("Format").select_option("csv")
    press(page, "Preview")
    expect(page.get_by_role("heading", name="2 measurements in 1 series, at 2 commits")).to_be_visible()
    expect(page.get_by_role("row", name="copy")).to_contain_text(re.compile("H100.+lower.+2.00 ms", re.DOTALL))
    assert live.api.get(f"/projects/{name}/series").json()["items"] == []

    press(page, "Import")
    expect(page.get_by_role("heading", name="2 measurements imported")).to_be_visible()
    assert [each["device"] for each in live.api.get(f"/projects/{name}/series").json()["items"]] == ["H100"]


def test_a_worker_is_added_drained_and_removed(live, page, repository):
    open_as(page, live, "/fleet")
    page.get_by_role("link", name="Add a worker").click()
    page.get_by_label("Name").fill("Ann's box")
    page.get_by_label("Labels").fill("quiet, lab")
    press(page, "Show the command")
    setting, *command = shlex.split(page.locator("pre").inner_text())
    options = ["--server", live.url, "--name", "Ann's box", "--label", "quiet", "--label", "lab"]
    assert command == ["kernwatch", "worker", *options]
    worker = live.worker(token=setting.removeprefix("KERNWATCH_TOKEN="), name="box")
    name = live.project(repository)
    for _ in range(2):
        live.submit(name)
    task = worker.claim()

    page.get_by_role("link", name="See the fleet").click()
    press(page, "Drain box")
    expect(page.locator("#workers .badge")).to_contain_text("draining")
    worker.complete(task)
    assert worker.claim() is None
    assert "drained" in live.job(live.submit(name))["message"]
    press(page, "Resume box")
    expect(page.locator("#workers .badge")).to_contain_text("online")
    assert len(worker.drain()) == 2

    press(page, "Remove box")
    press(page, "Remove the worker")
    expect(page.get_by_text("No worker has registered")).to_be_visible()


def test_series_and_device_names_are_joined(live, lab, page):
    lab.store(unpaired([1000] * 2, "old", device="A") + unpaired([1000] * 2, "new", start=2, device="A"))
    lab.store(unpaired([1000] * 2, "new", start=4, device="B"))
    open_as(page, live, f"/projects/{lab.name}/settings/series")
    page.get_by_label("New device name").fill("B")
    press(page, "Join the device names")
    press(page, "Join")
    page.get_by_role("searchbox").fill("B")
    press(page, "Find")
    page.get_by_role("row", name="new").get_by_label("Keep").check()
    page.get_by_role("row", name="old").get_by_label("Move").check()
    press(page, "Join the series")
    press(page, "Join")
    expect(page.get_by_role("heading", level=1)).to_have_text("new")
    assert (len(lab.items("/series")), len(lab.points())) == (1, 6)


def test_every_form_needs_the_role_the_form_key_and_this_site(live, reader, repository):
    name, worker = live.project(repository), live.worker()
    root, settings = f"/projects/{name}", f"/projects/{name}/settings"
    of_service = ["/new-project", "/tokens", "/tokens/1/revoke", "/fleet/new", f"{root}/remove", settings]
    of_service += [f"/fleet/{worker.id}/drain", f"/fleet/{worker.id}/remove", f"{settings}/bot", f"{settings}/webhook"]
    of_project = [
        f"{settings}/{path}" for path in ("branches", "unfollow", "unlink", "webhook/remove", "join", "rename/device")
    ]
    fields = {"confirmed": "true", "draining": "true", "branch": "main", "repository": "/elsewhere"}

    def statuses(paths, key, **headers):
        return {reader.post(path, data=fields | {"form_key": key}, headers=headers).status_code for path in paths}

    assert statuses(of_service + of_project, "") == {401}
    assert statuses(of_service + of_project, sign_in(reader, live.token("submit"))) == {403}
    assert statuses(of_service, sign_in(reader, live.token("admin", name))) == {403}
    assert {reader.get(path).status_code for path in ("/tokens", "/new-project", "/fleet/new")} == {403}
    key = sign_in(reader, live.admin_token)
    assert statuses(of_service + of_project, "stale") == statuses(of_service + of_project, key, origin="null") == {403}
    upload = {"data": {"format": "csv", "store": "true"}, "files": {"file": HISTORY}}
    assert reader.post(f"{root}/import", **upload).status_code == 403


def test_a_webhooks_address_is_not_shown_again(live, reader):
    path = f"/projects/{live.project()}/settings/webhook"
    form = {"form_key": sign_in(reader, live.admin_token)}
    assert "starts with https://" in reader.post(path, data=form | {"url": "chat"}).text
    saved = reader.post(path, data=form | {"url": f"{live.url}/T0KEN", "secret": "S3CRET"}).text
    assert ("<b>127.0.0.1</b>, signed" in saved, "T0KEN" in saved, "S3CRET" in saved) == (True, False, False)
    assert "signed" not in reader.post(f"{path}/remove", data=form | {"confirmed": "true"}).text


def test_every_page_fits_a_phone(live, lab, phone):
    lab.follow()
    root = f"/projects/{lab.name}"
    paths = [f"{root}/settings{part}" for part in ("", "/branches?edit=main", "/bot", "/webhook", "/series?q=scale")]
    open_as(phone, live, "/projects")
    for path in [*paths, f"{root}/benchmarks", f"{root}/import", "/tokens", "/fleet", "/fleet/new", "/new-project"]:
        assert phone.goto(live.url + path).ok, path
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390, path

"""From `kernwatch serve` on an empty folder to an alert, with a real worker, and no command but git's."""

from playwright.sync_api import expect

from tests.dashboard.browser import press, sign_in
from tests.repositories import Repository, scale_benchmark
from tests.workers.agent.processes import Lab


def test_from_an_empty_service_to_an_alert_on_a_followed_branch(page, tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.commit(scale_benchmark(), "Add scale")
    with Lab(tmp_path) as lab:
        service = lab.service(".kernwatch", worker=True, lease_s=30, branch_poll_s=1)
        page.goto(service.url)
        sign_in(page, (tmp_path / ".kernwatch/admin-token").read_text().strip())
        page.get_by_label("Name").fill("kernels")
        page.get_by_label("Repository", exact=True).fill(str(repository.path))
        press(page, "Add the project")
        press(page, "Run scale")
        expect(page.get_by_role("heading", level=1)).to_have_text("1 baseline")

        page.get_by_role("link", name="Settings").click()
        page.get_by_role("link", name="Branches").click()
        press(page, "Follow")
        expect(page.get_by_role("row", name="main default")).to_be_visible()
        repository.commit(scale_benchmark(work=80), "Do more work")
        page.get_by_role("link", name="Jobs", exact=True).click()
        expect(page.locator("#queue")).to_contain_text("1 slower")
        page.get_by_role("link", name="Overview").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("1 open regression at 1 commit")

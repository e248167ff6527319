from playwright.sync_api import expect

from kernwatch.service.store.keys import Keys
from tests.dashboard.browser import open_as, press


def test_the_pages_name_the_secrets_whose_key_is_lost(live, page, monkeypatch):
    name, address = live.project(), "https://me:hunter2@git.invalid/kernels"
    live.api.patch(f"/projects/{name}", json={"repository": address}).raise_for_status()
    live.api.put(f"/projects/{name}/alert-webhook", json={"url": "https://chat.invalid/hook"}).raise_for_status()
    monkeypatch.setattr(live.service.database, "keys", Keys(["another key"]))
    for path in ("settings/webhook", "settings"):
        open_as(page, live, f"/projects/{name}/{path}")
        expect(page.locator(".notice.failed")).to_contain_text("cannot be decrypted")
    page.get_by_label("Repository", exact=True).fill(address)
    with page.expect_navigation():
        press(page, "Save")
    expect(page.locator(".notice.failed")).to_have_count(0)

"""How GitHub's REST API pages and limits requests."""

import httpx

from kernwatch.service.forges.api import RestApi, reason

DEFAULT_URL = "https://api.github.com"


class Api(RestApi):
    title = "GitHub"
    own_address = "on Enterprise it is https://HOST/api/v3"
    # No X-GitHub-Api-Version: each version is retired in time, and what is read here is the same in all.
    accept = "application/vnd.github+json"
    limit_headers = "x-ratelimit"

    def _next_page(self, response: httpx.Response) -> str | None:
        return response.links.get("next", {}).get("url")

    def _is_limited(self, response: httpx.Response) -> bool:
        # A 403 may as well be a missing permission.
        said = self._named_wait(response) is not None or "rate limit" in reason(response).lower()
        return response.status_code == 429 or (response.status_code == 403 and said)

"""How GitLab's REST API pages and limits requests."""

import httpx

from kernwatch.service.forges.api import RestApi

DEFAULT_URL = "https://gitlab.com/api/v4"
ROOT = "/api/v4"


class Api(RestApi):
    title = "GitLab"
    own_address = f"where self-managed it is https://HOST{ROOT}"
    limit_headers = "ratelimit"
    # 409: another write to the same commit's statuses holds its lock.
    passing = (409,)

    def __init__(self, url: str) -> None:
        """Takes the site's address as well as the API's."""
        self.site = url.rstrip("/").removesuffix(ROOT)
        super().__init__(self.site + ROOT)

    def _next_page(self, response: httpx.Response) -> str | None:
        # Not `Link`, which names the host that GitLab believes it has. Behind a proxy that is another.
        page = response.headers.get("x-next-page")
        return str(response.url.copy_set_param("page", page)) if page else None

    def _is_limited(self, response: httpx.Response) -> bool:
        return response.status_code == 429

"""The service's refusals, as sentences."""

import httpx


def explain(response: httpx.Response) -> str:
    try:
        detail = response.json()["detail"]
    except (ValueError, KeyError, TypeError):
        return f"{response.request.url} answered {response.status_code} {response.reason_phrase}"
    return f"{str(detail).rstrip('.')} (HTTP {response.status_code})"

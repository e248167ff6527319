"""The service's refusals, as sentences."""

import httpx


def explain(response: httpx.Response) -> str:
    try:
        detail = response.json()["detail"]
    except (ValueError, KeyError, TypeError):
        return f"{response.request.url} answered {response.status_code} {response.reason_phrase}"
    if isinstance(detail, list):
        detail = "; ".join(f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}" for problem in detail)
    return f"{str(detail).rstrip('.')} (HTTP {response.status_code})"

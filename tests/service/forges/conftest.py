from tests.service.pulls.conftest import app_key, app_pem, github, hosted  # noqa: F401

from tests.service.pulls.conftest import app_key, app_pem, forge_name, github, hosted, stand_in  # noqa: F401

"""The service's settings. Each comes from the environment as `KERNWATCH_` and its name in capitals."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, HttpUrl, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="KERNWATCH_", env_ignore_empty=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )

    data_dir: Path = Path(".kernwatch")
    """Git mirrors, source archives and, by default, the database. Each replica has its own."""
    database_url: str | None = Field(default=None, repr=False)
    """`postgresql://user:password@host/name`; SQLite in the data folder by default."""
    admin_token: SecretStr | None = None
    """The first token. Without it, one is made in the data folder."""
    secret_key: SecretStr | None = None
    """Encrypts stored passwords and webhooks. Earlier keys may follow, after commas."""
    public_url: str | None = None
    """Where people reach the dashboard, for links in comments and notifications."""

    lease_s: PositiveFloat = 30
    """A silent attempt is over after this long. A silent worker is offline, and a replica dead, soon after."""
    max_attempts: PositiveInt = 3
    """A task that lost this many attempts is given up."""
    max_open_jobs: PositiveInt = 10_000
    """Queued and running, in one project."""
    max_jobs_per_minute: PositiveInt = 1200
    """Submitted by people, to one project on one replica."""
    job_time_limit_s: PositiveFloat = 2 * 3600
    """For a job that names no limit of its own, from the start of its first task."""
    device_wait_s: PositiveFloat = 15 * 60
    """How long work waits while no online device can take it."""

    git_timeout_s: PositiveFloat = 600
    max_source_bytes: PositiveInt = 512 * 2**20
    """Of one commit's files under a project's paths."""
    max_lfs_bytes: NonNegativeInt = 256 * 2**20
    """Of those in Git LFS, besides. With more, none of them is fetched."""

    branch_poll_s: PositiveFloat = 60
    """How often followed branches are fetched, and an alert webhook that failed is tried again."""
    keep_samples_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    """Raw samples are deleted at this age, and their summaries stay. By default they are kept."""
    keep_logs_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    """A job's log is deleted this long after its end. By default it is kept."""

    github_api_url: HttpUrl | None = None
    """`https://HOST/api/v3` on Enterprise; github.com's by default."""
    github_token: SecretStr | None = None
    github_app_id: str | None = None
    """With the key file, the service acts as a GitHub App instead of with a token."""
    github_app_key_file: Path | None = None
    github_webhook_secret: SecretStr | None = None
    """Without it every delivery is refused, and the poll does the work."""
    gitlab_api_url: HttpUrl | None = None
    """`https://HOST/api/v4` where self-managed; gitlab.com's by default."""
    gitlab_token: SecretStr | None = None
    gitlab_webhook_secret: SecretStr | None = None
    """The webhook's secret token or signing token. Without it every delivery is refused, and the poll does the work."""
    pull_poll_s: PositiveFloat = 60
    """How often linked repositories are asked about their pull requests."""

    @property
    def admin_token_file(self) -> Path:
        return self.data_dir / "admin-token"

    @property
    def secret_key_file(self) -> Path:
        return self.data_dir / "secret-key"

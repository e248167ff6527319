"""A service's jobs and history as pandas DataFrames. Needs the `client` extra."""

from kernwatch.client._client import Client, ClientError

__all__ = ["Client", "ClientError"]

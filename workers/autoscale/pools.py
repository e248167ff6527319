"""The file of pools: which partition, GPUs and `sbatch` options serve which devices."""

import hashlib
import re
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, PositiveInt, ValidationError, field_validator

from kernwatch.formats.entries import BadFile
from kernwatch.formats.toml_files import MAX_TOML_BYTES, parse_toml
from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Message, Model, Name
from kernwatch.workers.protocol import MAX_POOLS, POOL_NAME_PATTERN

# The autoscaler finds its jobs and their logs by these, and counts on one worker in each job, on this cluster.
_RESERVED = re.compile(
    r"--(job-name|output|error|wrap|array|wait|requeue|clusters?|nodes|test-only)(=|$)|-[JoeaWMN]", re.ASCII
)


class BadPools(Exception):
    pass


class Pool(Model):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    partition: Name = ""
    gpus: Name = ""
    """As `sbatch --gpus-per-node` takes it: `1`, or `h100:1`."""
    sbatch: Annotated[list[Message], Field(max_length=64)] = []
    setup: Message = ""
    """Shell commands to run before the worker, such as `module load cuda`."""
    devices: Annotated[list[Name], Field(max_length=32)] = []
    backends: Annotated[list[Backend], Field(max_length=8)] = []
    labels: Annotated[list[Name], Field(max_length=32)] = []
    max_workers: PositiveInt | None = None

    @field_validator("gpus")
    @classmethod
    def _zero_is_none(cls, gpus: str) -> str:
        return "" if gpus == "0" else gpus

    @field_validator("labels")
    @classmethod
    def _as_a_worker_reads_them(cls, labels: list[str]) -> list[str]:
        return [word.strip() for words in labels for word in words.split(",") if word.strip()]

    @field_validator("sbatch")
    @classmethod
    def _are_options(cls, options: list[str]) -> list[str]:
        for option in options:
            if not re.match(r"--[\w-]+(=|$)|-[A-Za-z](\S|$)", option):
                raise ValueError(f'{option!r} is not one option; write each like "--time=2:00:00"')
            if _RESERVED.match(option):
                raise ValueError(f"{option!r} cannot be set, as the autoscaler depends on it")
        return options

    @property
    def digest(self) -> str:
        """Of what decides which workers it starts."""
        return hashlib.sha256(self.model_dump_json(exclude={"max_workers"}).encode()).hexdigest()[:8]


class _File(Model):
    model_config = ConfigDict(extra="forbid")

    pools: Annotated[
        dict[Annotated[str, Field(pattern=POOL_NAME_PATTERN)], Pool], Field(min_length=1, max_length=MAX_POOLS)
    ]


def read_pools(path: Path | None) -> dict[str, Pool]:
    """With no file, one pool that leaves everything to the cluster's defaults."""
    if path is None:
        return {"default": Pool()}
    with path.open("rb") as file:
        data = file.read(MAX_TOML_BYTES + 1)
    try:
        return _File.model_validate(parse_toml(data, path)).pools
    except BadFile as error:
        raise BadPools(str(error)) from None
    except ValidationError as error:
        problem = error.errors()[0]
        place, why = problem["loc"], problem["msg"].removeprefix("Value error, ")
        if len(place) == 1 and problem["type"] != "too_long":
            why = "the file must hold tables named [pools.NAME], and nothing else"
        elif problem["type"] == "extra_forbidden":
            why = f"there is no such key, only {', '.join(Pool.model_fields)}"
        elif place[-1] == "[key]":
            place, why = place[:-1], "a pool's name has at most 40 letters, digits, - and _"
        raise BadPools(f"{path}: {'.'.join(map(str, place))}: {why}") from None

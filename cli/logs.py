"""The log of a long-running command: one JSON object a line, or plain text on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    auto = "auto"
    json = "json"
    text = "text"


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


LogFormat = Annotated[Format, typer.Option(envvar="KERNWATCH_LOG_FORMAT", help="auto: text on a terminal, else JSON.")]
LogLevel = Annotated[Level, typer.Option(envvar="KERNWATCH_LOG_LEVEL", case_sensitive=False)]

_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_CHATTY = ("httpx", "httpcore", "alembic", "dbos", "uvicorn", "asyncio")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        fields = {name: value for name, value in vars(record).items() if name not in _NOT_FIELDS and value is not None}
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        if self._as_json:
            head = {"time": time.isoformat(timespec="milliseconds"), "level": level, "logger": record.name}
            return json.dumps(head | {"message": record.getMessage()} | fields | trace, default=str)
        pairs = (f"{name}={json.dumps(value, default=str, ensure_ascii=False)}" for name, value in fields.items())
        line = " ".join([f"{time.astimezone():%H:%M:%S} {level:7} {record.getMessage()}", *pairs])
        return "\n".join([line, *trace.values()])


def start_logging(style: Format, level: Level) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=style == Format.json or (style == Format.auto and not sys.stderr.isatty())))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    # DBOS prints by itself unless its logger has a handler already.
    logging.getLogger("dbos").addHandler(handler)
    logging.getLogger("dbos").propagate = False

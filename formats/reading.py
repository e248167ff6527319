"""A file's entries, checked and in the units that series keep. These rules are the same for every format."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from unicodedata import normalize

from kernwatch.formats import cells
from kernwatch.formats.entries import BadFile, Entry, ImportOptions, Skipped, quote
from kernwatch.formats.readers import FORMATS
from kernwatch.formats.units import TIME, normalise
from kernwatch.reports.models import MAX_NAME, MAX_SAMPLES, Value, clip

MAX_VALUES = 32
MAX_MAGNITUDE = 1e100
"""Far above any measurement, and low enough that sums and squares stay finite."""

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Scripts that cut names out of a harness's terminal output bring its colours along.
_COLOUR = re.compile("\x1b\\[[0-9;]*m")
_SHA = re.compile("[0-9A-F]{7,64}")


def read_entries(path: Path, format_name: str, options: ImportOptions) -> Iterator[Entry | Skipped]:
    """Raises `BadFile` at the first fault, so read to the end before storing anything."""
    try:
        timestamp = cells.parse_time(options.timestamp.strip(), options.dates) if options.timestamp else None
    except ValueError as error:
        raise BadFile(f"the option timestamp, {quote(options.timestamp)}, {error}") from None
    if not path.stat().st_size:
        raise BadFile("the file is empty; check that the benchmarks ran and wrote to it")
    empty = True
    for entry in FORMATS[format_name](path, options):
        empty = False
        if isinstance(entry, Entry):
            if timestamp is not None and entry.commit in ("", options.commit):
                entry.timestamp = timestamp
            try:
                entry = _check(entry, options)
            except ValueError as error:
                raise BadFile(f"{clip(entry.place, MAX_NAME)}: {error}") from None
        if isinstance(entry, Skipped):
            entry = Skipped(
                clip(entry.place, MAX_NAME), clip(entry.benchmark, MAX_NAME), clip(entry.reason.removesuffix(": "), 500)
            )
        yield entry
    if empty:
        raise BadFile("the file holds no results; check that the benchmarks ran")


@lru_cache(maxsize=8192)
def fit_name(text: str) -> str:
    """Storable, and different for different names. C++ templates make long ones, which a digest keeps apart."""
    if len(text) > MAX_NAME:
        text = f"{text[: MAX_NAME - 13]}…{sha256(text.encode(errors='replace')).hexdigest()[:12]}"
    if _UNSTORABLE.search(text):
        return fit_name(_UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], text))
    text = normalize("NFC", _COLOUR.sub("", text)).replace("\N{NO-BREAK SPACE}", " ")
    return fit_name(text) if len(text) > MAX_NAME else text  # NFC writes a few letters as two


def _fit_value(value: Value) -> Value:
    if isinstance(value, str):
        return fit_name(value) if len(value) > MAX_NAME or _UNSTORABLE.search(value) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _fit_values(values: Mapping[str, Value]) -> Mapping[str, Value]:
    return {str(_fit_value(key)): _fit_value(value) for key, value in values.items()} if values else values


def _check(entry: Entry, options: ImportOptions) -> Entry | Skipped:
    entry.benchmark = fit_name(entry.benchmark.strip())
    if not entry.benchmark:
        return Skipped(entry.place, "", "no benchmark is named")
    if max(len(entry.case), len(entry.variant)) > MAX_VALUES:
        return Skipped(entry.place, entry.benchmark, f"a case or variant may have {MAX_VALUES} values")
    if not math.isfinite(entry.value):
        return Skipped(entry.place, entry.benchmark, "no finite value")

    unit = normalise(fit_name(entry.unit))
    if not unit.name:
        raise ValueError("the value has no unit; give one, such as ms or ops/s")
    timed = unit.name == TIME
    if (timed or unit.rate) and entry.value < 0:
        raise ValueError(f"{entry.value:g} {entry.unit} is negative; correct it, or remove the entry")
    if timed and entry.value == 0:
        return Skipped(entry.place, entry.benchmark, "a time of 0 is no measurement")
    if entry.samples:
        stride = math.ceil(len(entry.samples) / MAX_SAMPLES)
        entry.samples = [sample * unit.scale for sample in entry.samples[::stride]]
    entry.value *= unit.scale
    if not abs(entry.value) + sum(map(abs, entry.samples)) < MAX_MAGNITUDE:
        raise ValueError(f"a value or sample is not a number under {MAX_MAGNITUDE:g}; correct it")
    entry.unit = fit_name(unit.name)
    entry.metric = fit_name(entry.metric) or ("time" if timed else "throughput" if unit.rate else "value")
    stated = entry.better or (None if timed else options.better)
    entry.better, entry.guessed = stated or ("higher" if unit.rate else "lower"), stated is None

    commit = fit_name((entry.commit or options.commit or "").strip())
    if not commit:
        raise ValueError("no commit is named; set the option commit to the one that was measured")
    entry.commit = commit.lower() if _SHA.fullmatch(commit) else commit
    entry.subject = entry.subject and clip(entry.subject, MAX_NAME)
    entry.device = fit_name(entry.device or options.device or "")
    entry.former_device = entry.former_device and fit_name(entry.former_device)
    entry.driver, entry.compiler = fit_name(entry.driver), fit_name(entry.compiler)
    entry.workload = fit_name(entry.workload)
    entry.case, entry.variant = _fit_values(entry.case), _fit_values(entry.variant)
    return entry

"""NVBench's JSON: the mean time of each state, with its axis values as the case."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from kernwatch.formats.documents import AnyName, AnyValue, load, validate
from kernwatch.formats.entries import BadFile, Entry, ImportOptions, Skipped, quote
from kernwatch.formats.namesakes import Namesakes
from kernwatch.reports.models import Cache, Value, label

# The first that a state has, and whether caches were flushed for it. NVBench's own comparison uses the cold time.
TIMES: dict[str, Cache] = {
    "nv/cold/time/gpu/mean": "cold",
    "nv/batch/time/gpu/mean": "warm",
    "nv/cpu_only/time/cpu/mean": "warm",
}


class Named(BaseModel):
    name: str
    type: str = "string"
    value: AnyValue | None


class Summary(BaseModel):
    tag: str
    data: list[Named] | None = None


class State(BaseModel):
    device: int | None = None
    axis_values: list[Named] | None = None
    summaries: list[Summary] | None = None
    is_skipped: bool = False
    skip_reason: str = ""


class Benchmark(BaseModel):
    name: AnyName
    states: list[State] | None


class Device(BaseModel):
    id: int
    name: str


class Run(BaseModel):
    devices: list[Device] | None
    benchmarks: list[Benchmark]


_RUN = TypeAdapter(Run)


def _typed(named: Named, place: str) -> Value:
    """NVBench writes numbers as strings, so that JSON readers keep all 64 bits."""
    text = str(named.value)
    try:
        return int(text) if named.type == "int64" else float(text) if named.type == "float64" else text
    except ValueError:
        raise BadFile(f"{place}: {quote(named.name)} is {quote(text)}, which is no {named.type}") from None


def read(path: Path, options: ImportOptions) -> Iterator[Entry | Skipped]:
    run = validate(_RUN, load(path), options, "NVBench's --json output, version 1")
    devices: dict[int | None, str] = {device.id: device.name for device in run.devices or []}
    if options.device and len(set(devices.values())) == 1:
        devices = dict.fromkeys(devices, options.device)
    namesakes = Namesakes()
    for number, benchmark in enumerate(run.benchmarks):
        name = namesakes.name(benchmark.name, number)
        for index, state in enumerate(benchmark.states or []):
            place = f"benchmarks[{number}].states[{index}]"
            case = {axis.name: _typed(axis, place) for axis in state.axis_values or []}
            figures = {
                summary.tag: named
                for summary in state.summaries or []
                for named in summary.data or []
                if named.name == "value"
            }
            tag = next((tag for tag in TIMES if tag in figures), None)
            if state.is_skipped or tag is None:
                reason = f"skipped: {state.skip_reason}" if state.is_skipped else "no time was measured"
                yield Skipped(place, f"{name} {label(case)}".strip(), reason)
                continue
            seconds = _typed(figures[tag].model_copy(update={"type": "float64"}), place)
            device = devices.get(state.device, "")
            yield Entry(place, name, float(seconds), "s", case=case, device=device, cache=TIMES[tag])

"""Small files in each tool's format. Their figures are made up."""

import io
import json
from zipfile import ZipFile

A, B = "a1" * 20, "b2" * 20
HEADER = "benchmark,commit,timestamp,value,unit\n"


def repetition(name, time, unit="ns", **more):
    row = {"name": name, "run_name": name, "run_type": "iteration", "real_time": time, "cpu_time": 1.0}
    return row | {"time_unit": unit} | more


def aggregate(name, kind, time):
    return repetition(f"{name}_{kind}", time, "us", run_name=name, run_type="aggregate", aggregate_name=kind)


def state(device, size, seconds):
    times = {"nv/cold/time/cpu/mean": "9", "nv/batch/time/gpu/mean": "8", "nv/cold/time/gpu/mean": seconds}
    return {
        "device": device,
        "axis_values": [
            {"name": "T", "type": "string", "value": "F32"},
            {"name": "Elements", "type": "int64", "value": str(size)},
        ],
        "summaries": seconds
        and [
            {"tag": tag, "data": [{"name": "value", "type": "float64", "value": time}]} for tag, time in times.items()
        ],
        "is_skipped": not seconds,
        "skip_reason": "" if seconds else "too large",
    }


def action_run(commit, day, tool, value, unit):
    return {
        "commit": {"id": commit, "message": "Tile the loop\n\nWhy.", "timestamp": f"2024-01-{day:02}T01:00:00+01:00"},
        "date": 1_800_000_000_000,
        "tool": tool,
        "benches": [{"name": "fib", "value": value, "unit": unit, "range": "± 3"}],
    }


def data_js(**suites):
    return "window.BENCHMARK_DATA = " + json.dumps({"lastUpdate": 1, "entries": suites}, indent=2)


DOCUMENTS = {
    "google-benchmark": {
        "context": {"date": "2024-01-05T00:00:00+00:00"},
        "benchmarks": [
            *(repetition("BM_copy/64", time, "us") for time in (2.5, 9.5, 2.0)),
            aggregate("BM_copy/64", "mean", 4.67),
            aggregate("BM_copy/64", "stddev", 4.19),
            repetition("BM_lost", 0, error_occurred=True, error_message="device lost"),
            repetition("BM_avx", 0, skipped=True, skip_message="no AVX"),
            {"name": "BM_copy_BigO", "run_name": "BM_copy", "run_type": "aggregate", "aggregate_name": "BigO"},
        ],
    },
    "nvbench": {
        "devices": [{"id": 0, "name": "GPU A"}, {"id": 1, "name": "GPU B"}],
        "benchmarks": [{"name": "scan", "states": [state(0, 64, "0.002"), state(1, 64, "0.004"), state(1, 99, None)]}],
    },
    "pytest-benchmark": {
        "commit_info": {"id": B, "time": "2024-01-05T00:00:00+00:00", "dirty": False},
        "datetime": "2024-03-01T00:00:00",
        "benchmarks": [
            {
                "name": "test_sort[10]",
                "fullname": "test_a.py::test_sort[10]",
                "stats": {"mean": 0.5, "median": 0.25, "data": [0.125, 0.25, 1.125]},
            }
        ],
    },
    "bencher": {
        "parse": {
            "latency": {"value": 88.5, "lower_value": 1.0, "upper_value": 1.0},
            "throughput": {"value": 1200},
            "Leaked Bytes": {"value": 0},
        }
    },
    "github-action-benchmark": [
        {"name": "render frame", "unit": "ms", "value": 1.5},
        {"name": "serve", "unit": "req/sec", "value": 70},
        {"name": "score", "unit": "points", "value": 12},
    ],
}


def asv_run(machine, commit, results, version=2):
    fields = {"version": version, "commit_hash": commit, "date": 1_700_000_000_000, "params": {"machine": machine}}
    fields |= {"python": "3.12", "requirements": {"numpy": "", "scipy": None}}
    return fields | {"result_columns": ["result", "params", "version", "duration", "samples"], "results": results}


def asv_folder():
    axes = [["10", "20"], ["'f4'", "<function f at 0x7f00>"]]
    new = {"b.Sum.time_sum": [[1, 2, None, float("nan")], axes, "v1", 9, [[0.5, 1.5]]], "b.track_rate": [[7], []]}
    old = {"b.Sum.time_sum": {"params": [["10"]], "result": [0.5]}, "b.peakmem_gone": 4096}
    suite = {"b.Sum.time_sum": {"unit": "seconds", "param_names": ["n", "type"]}, "b.track_rate": {"unit": "GOPS"}}
    return {
        "benchmarks.json": suite | {"version": 2},
        "arm/machine.json": {"machine": "arm", "version": 1},
        "arm/a1.json": asv_run("arm", A, old, version=1),
        "x86/b2.json": asv_run("x86", B, new),
    }


def zipped(files):
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(
                name, content.encode(errors="replace") if isinstance(content, str) else json.dumps(content)
            )
    return packed.getvalue()


def history(benchmark, unit, before, after):
    """CSV rows for 40 commits, with a step at the 21st."""
    return [
        f"{benchmark},{number:040x},{1_700_000_000 + number * 3600},"
        f"{(before if number < 20 else after) * (1 + number * 7 % 5 / 1000)},{unit}\n"
        for number in range(40)
    ]


def send(live, project, format_name, content, **options):
    body = content if isinstance(content, str) else json.dumps(content)
    return live.api.post(f"/projects/{project}/imports", params={"format": format_name} | options, content=body)

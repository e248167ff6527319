"""Made-up reports, for tests of how a report is shown."""

from kernwatch.reports.models import Commit, Report, Result

HEAD, BASE = "a" * 40, "b" * 40


def row(benchmark="saxpy", **fields):
    usual = {"case": {"n": 64}, "variant": {}, "backend": "c", "device": "Test CPU", "status": "ok"}
    return Result(benchmark=benchmark, **usual | fields)


def changed(benchmark, change, **fields):
    verdict = "same" if change == 0 else "slower" if change > 0 else "faster"
    times = {"base_status": "ok", "base_time_ns": 800, "time_ns": 800 * (1 + change)}
    comparison = {"verdict": verdict, "change": change, "interval": (change - 0.005, change + 0.005)}
    return row(benchmark, **times | comparison | fields)


def wrong(benchmark, message="y[3] is 1, expected 2", **fields):
    return row(benchmark, status="wrong", message=message, base_status="ok", base_time_ns=800, **fields)


def compared(*results, subject="Unroll the loop", **fields):
    return Report(head=Commit(sha=HEAD, subject=subject), base=Commit(sha=BASE), results=list(results), **fields)

"""The formats that can be imported. A new one is a file with a `read` function and a line here."""

from kernwatch.formats.entries import Reader
from kernwatch.formats.readers import (
    asv,
    bencher,
    csv_table,
    github_action_benchmark,
    google_benchmark,
    nvbench,
    pytest_benchmark,
)

FORMATS: dict[str, Reader] = {
    "google-benchmark": google_benchmark.read,
    "nvbench": nvbench.read,
    "pytest-benchmark": pytest_benchmark.read,
    "bencher": bencher.read,
    "github-action-benchmark": github_action_benchmark.read,
    "asv": asv.read,
    "csv": csv_table.read,
}

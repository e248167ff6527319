"""The child that runs one of a repository's commands."""

from kernwatch.workers.backends.host import run_tool
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.channel import serve


def run(request: m.RunCommand) -> m.Done:
    run_tool(request.argv, cwd=request.folder, timeout=request.timeout)
    return m.Done()


if __name__ == "__main__":
    serve(run, explain=lambda error: f"{type(error).__name__}: {error}")

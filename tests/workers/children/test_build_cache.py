"""The cache may save a build, and may never change its result."""

import hashlib
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from kernwatch.workers.backends.c.driver import CDriver
from kernwatch.workers.backends.interface import Step
from kernwatch.workers.children.runner.builds import Builds
from kernwatch.workers.wire import messages as m
from kernwatch.workers.wire.channel import Failed
from tests.repositories import write_files
from tests.workers import scale
from tests.workers.running import BACKENDS, compare_files, devices, run_files


class Host:
    """Builds as a new runner would, in this process."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        self.cache.mkdir()

    def _driver(self):
        return CDriver(devices("c")[0], Path(tempfile.mkdtemp(dir=self.folder)), self.cache)

    def cached(self, root, recipe, commit=None):
        """The code's digest, and whether it was compiled."""
        driver = self._driver()
        request = m.Compile(root=str(root), python_path=[], commit=commit, recipe=recipe, scratch=str(driver.scratch))
        with mock.patch.dict(os.environ):
            builds = Builds(driver)
            try:
                artifact = builds.build(request)
            except Failed as error:
                return error.status, True
            if artifact.fresh:
                builds.finish(artifact, Step(m.Launch(recipe=recipe, args=[], groups=[1]), Path(artifact.folder)), 0)
        assert (Path(artifact.folder) / "0.so").read_bytes().startswith(b"\x7fELF")
        return artifact.digests[0], artifact.fresh

    def uncached(self, root, recipe):
        os.chdir(root)
        driver = self._driver()
        try:
            if recipe.command:
                subprocess.run(recipe.command.argv, check=True)
            return hashlib.sha256(driver.build(recipe, driver.scratch).code).hexdigest()
        except Failed as error:
            return error.status


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/nowhere")
    return Host(tmp_path)


def command(line, inputs=()):
    return m.Command(argv=["sh", "-c", line], folder=".", inputs=list(inputs), timeout=60)


SOURCE = r"""
#include NAME
#include <far.h>
#include "made.h"
#include "linked.h"
#if __has_include("maybe.h")
#include "maybe.h"
#else
#define MAYBE 0
#endif
asm(".section .rodata\n.inc" "bin \"table.bin\"\n.text");
int other(void), archived(void);
void k(int *y) { int v[] = {%d, NEAR, FAR, MADE, LINKED, MAYBE, FLAG, LISTED, COMPILER, other(), archived()};
    for (int i = 0; i < 11; i++) y[i] = v[i]; }
"""


class Project:
    """Each `edit_` changes one thing that the code depends on."""

    def __init__(self, folder, monkeypatch):
        self.outside, self.environment = folder / "outside", monkeypatch
        self.files = {"other.c": '#include "other.h"\nint other(void) { return OTHER; }\n'}
        self.files["generate.sh"] = 'echo "#define MADE $(cat undeclared)${SUFFIX}" > made.h\n'
        self.files |= {f"linked{value}.h": f"#define LINKED {value}\n" for value in range(3)}
        write_files(self.outside, {"one/far.h": "", "two/far.h": "#define FAR 9\n"})
        monkeypatch.setenv("PATH", f"{self.outside}:{os.environ['PATH']}")
        self.edits = [getattr(self, name) for name in dir(self) if name.startswith("edit_")]
        for edit in self.edits:
            edit(0)

    def check_out(self, root):
        write_files(root, self.files)
        (root / "linked.h").symlink_to(self.link)
        return root

    @property
    def recipe(self):
        flags = [self.flag, "@flags", f"-L{self.outside}", "-larchived"]
        return m.Recipe(
            source="k.c",
            entry="k",
            defines={"NAME": '"near.h"'},
            include=["first", "second"],
            link=["other.c"],
            flags=flags,
            compiler="own-cc",
            command=command("sh generate.sh", ["generate.sh"]),
        )

    def _optional(self, name, macro, value):
        self.files.pop(name, None)
        self.files |= {name: f"#define {macro} {value + 10}\n"} if value else {}

    def edit_source(self, value):
        self.files["k.c"] = SOURCE % value

    def edit_header(self, value):
        self.files["second/near.h"] = f"#define NEAR {value}\n"

    def edit_header_that_hides_another(self, value):
        self._optional("first/near.h", "NEAR", value)

    def edit_optional_header(self, value):
        self._optional("maybe.h", "MAYBE", value)

    def edit_header_of_a_linked_source(self, value):
        self.files["other.h"] = f"#define OTHER {value}\n"

    def edit_link(self, value):
        self.link = f"linked{value}.h"

    def edit_assemblers_data(self, value):
        self.files["table.bin"] = str(value)

    def edit_response_file(self, value):
        self.files["flags"] = f"-DLISTED={value}"

    def edit_flag(self, value):
        self.flag = f"-DFLAG={value}"

    def edit_undeclared_input(self, value):
        self.files["undeclared"] = str(value + 1)

    def edit_commands_environment(self, value):
        self.environment.setenv("SUFFIX", str(value))

    def edit_compilers_environment(self, value):
        self.environment.setenv("CPATH", str(self.outside / ("two" if value == 1 else "one")))

    def edit_system_header_but_not_its_size_or_time(self, value):
        (self.outside / "one/far.h").write_text(f"#define FAR {value}\n")
        os.utime(self.outside / "one/far.h", (1, 1))

    def edit_library(self, value):
        (self.outside / "a.s").write_text(f".globl archived\n.hidden archived\narchived: .long {value}\n")
        subprocess.run("as a.s -o a.o && ar rc libarchived.a a.o", shell=True, check=True, cwd=self.outside)

    def edit_compiler(self, value):
        write_files(self.outside, {"own-cc": f'#!/bin/sh\nexec gcc -DCOMPILER={value} "$@"\n'})
        (self.outside / "own-cc").chmod(0o755)

    def edit_nothing_that_matters(self, value):
        self.files["README"] = str(value)


def test_after_any_edits_the_cached_answer_is_the_uncached_one(host, monkeypatch):
    project, rng = Project(host.folder, monkeypatch), random.Random(int(os.environ.get("SEED", "0")))
    edits = [*rng.sample(project.edits, len(project.edits)), *rng.choices(project.edits, k=6)]
    answers = set()
    for turn, edit in enumerate([project.edit_source, *edits]):
        edit(rng.randint(1, 2) if turn <= len(project.edits) else rng.randrange(3))
        first, second, third = (project.check_out(host.folder / f"{turn}{side}") for side in "abc")
        expected = host.uncached(first, project.recipe)
        assert host.cached(second, project.recipe)[0] == expected != "build_failed", edit.__name__
        assert host.cached(third, project.recipe) == (expected, False), edit.__name__
        answers.add(expected)
    assert len(answers) > 12


PLAIN = {"k.c": '#include "k.h"\nint k(void) { return VALUE; }\n', "k.h": "#define VALUE 1\n"}


def checkouts(host, files=PLAIN):
    while True:
        root = Path(tempfile.mkdtemp(dir=host.folder))
        write_files(root, files)
        yield root


@pytest.mark.parametrize("suffix", ["json", "tar"])
@pytest.mark.parametrize("damage", [None, lambda data: data[:99], lambda data: data.replace(b"0", b"1")])
def test_a_damaged_entry_is_a_miss_and_is_mended(host, suffix, damage):
    recipe = m.Recipe(source="made.c", entry="k", command=command("cp k.c made.c", ["k.c"]))
    roots = checkouts(host)
    code, _ = host.cached(next(roots), recipe)
    for path in host.cache.glob(f"*/*.{suffix}"):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert [host.cached(next(roots), recipe) for _ in range(2)] == [(code, True), (code, False)]


def test_a_damaged_timing_loop_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNWATCH_CACHE_DIR", str(tmp_path / "cache"))
    for _ in range(2):
        assert run_files(tmp_path / "repository", scale.files(), budget=0.05).results[0].status == "ok"
        (timer,) = tmp_path.glob("cache/builds/timers/*")
        timer.write_bytes(timer.read_bytes()[:3000])


def test_a_header_that_is_saved_during_the_build_is_not_cached(host):
    # The editor is no part of the build, and so is a process that was there before it.
    root = next(checkouts(host))
    fifos = [Path("/dev/shm", f"{root.name}-{name}") for name in "ab"]  # where the cache does not look
    (root / "cc").write_text(f'#!/bin/sh\ngcc "$@"; cat {fifos[0]} {fifos[1]}\n')
    (root / "cc").chmod(0o755)
    for fifo in fifos:
        os.mkfifo(fifo)
    script = f"echo >{fifos[0]}; echo '#define VALUE 2' >{root}/k.h; echo >{fifos[1]}"
    with subprocess.Popen(["sh", "-c", script]):
        host.cached(root, m.Recipe(source="k.c", entry="k", compiler="./cc"))
    for fifo in fifos:
        fifo.unlink()
    assert not list(host.cache.glob("*/*.json"))


def test_without_strace_nothing_is_cached(host, monkeypatch):
    (host.folder / "bin").mkdir()
    for name in ("gcc", "as", "ld", "ldd"):
        (host.folder / "bin" / name).symlink_to(shutil.which(name))
    devices("c")
    monkeypatch.setenv("PATH", str(host.folder / "bin"))
    root, recipe = next(checkouts(host)), m.Recipe(source="k.c", entry="k")
    assert [host.cached(root, recipe) for _ in range(2)] == [(host.uncached(root, recipe), True)] * 2


@pytest.mark.parametrize(
    "line",
    [
        'echo "#include \\"$PWD/k.c\\"" > made.c',
        "cp k.c made.c; echo >> k.h",
        "cp k.c made.c; sleep 2 &",
    ],
    ids=["names its checkout", "changes a source", "leaves a process"],
)
def test_a_command_that_cannot_be_replayed_runs_in_each_checkout(host, line):
    recipe = m.Recipe(source="made.c", entry="k", command=command(f"echo >> {host.folder}/log; {line}"))
    roots = checkouts(host)
    for _ in range(2):
        assert host.cached(next(roots), recipe, "commit")[0] != "build_failed"
    assert (host.folder / "log").read_text() == "\n\n"


def test_a_skipped_command_leaves_all_its_files_and_overwrites_none(host):
    line = f"echo >> {host.folder}/log; mkdir t; cd t; cp ../k.h a; ln -s a b; chmod +x a; cd ..; mv t out"
    recipe = m.Recipe(source="k.c", entry="k", command=command(line, ["k.h"]))
    roots = checkouts(host)
    for _ in range(2):
        host.cached(root := next(roots), recipe)
        assert (root / "out/b").read_text() == PLAIN["k.h"]
        assert os.access(root / "out/a", os.X_OK)
    assert (host.folder / "log").read_text() == "\n"
    (root / "out/a").write_text("mine")
    host.cached(root, recipe)
    assert ((host.folder / "log").read_text(), (root / "out/a").read_text()) == ("\n\n", "mine")


def test_two_clones_do_not_share_a_header_beside_them(host):
    recipe, codes = m.Recipe(source="k.c", entry="k", include=[".."]), set()
    for value in "12":
        write_files(host.folder / value, {"clone/k.c": PLAIN["k.c"], "k.h": f"#define VALUE {value}\n"})
        codes.add(host.cached(host.folder / value / "clone", recipe)[0])
    assert len(codes) == 2


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "c"])
def test_every_backend_is_cached_until_a_header_hides_the_one_it_read(tmp_path, backend):
    body = '\n#include \\\n "factor.h"\n y[i] = FACTOR * x[i];'
    files = scale.files(backend, body, kernel='include=["../first", "../second"]')
    files |= {"first/README": "", "second/factor.h": "#define FACTOR 2.0f\n"}
    (built,) = run_files(tmp_path / "earlier", files, backend, budget=0.05).results
    (result,) = compare_files(tmp_path, files, {"first/factor.h": "#define FACTOR 3.0f\n"}, backend).results
    assert (built.status, result.base_status, result.status) == ("ok", "ok", "wrong")
    assert result.base_build == built.build


def test_a_launch_is_built_again_after_another_command_made_its_source(tmp_path):
    more = """
@bench.kernel("c")
def kernel(case, variant):
    first = Kernel("none.c", entry="none", build=Build(f"sed s/FACTOR/{variant.factor}/ k.c > made.c"))
    return [first, Kernel("made.c", entry="k", args=[Buffer("x"), Buffer("y"), np.int32(case.n)])]
"""
    files = scale.files(body="y[i] = FACTOR * x[i];", axes={"factor": [2, 3]})
    files["scale/bench.py"] = files["scale/bench.py"].partition("@bench.kernel")[0] + more
    report = run_files(tmp_path, files | {"scale/none.c": "void none(void) {}\n"})
    assert [result.status for result in report.results] == ["ok", "wrong"]


def test_commands_that_write_outside_their_checkouts_are_not_mixed_up(tmp_path):
    made = tmp_path / "made.c"
    files = scale.files(source=repr(str(made)), axes={"a": [0, 1]}, kernel=f'build=Build("cp k.c {made}")')
    report = compare_files(tmp_path, files, scale.source(body="y[i] = x[i];"))
    assert [(result.base_status, result.status) for result in report.results] == [("ok", "wrong")] * 2

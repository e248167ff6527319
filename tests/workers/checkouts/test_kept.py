"""A kept folder builds only what changed, and never gives an old program. Real make, CMake and ninja."""

import os
import subprocess

import pytest

from kernwatch.workers.checkouts.kept import KeptFolder, source_files
from kernwatch.workers.wire.channel import Failed
from tests.repositories import write_files

SOURCES = {
    "main.c": '#include "sub/value.h"\nint other(void);\nint main(void) { return VALUE + FLAG + other(); }\n',
    "other.c": '#include "sub/value.h"\nint other(void) { return 10 * VALUE; }\n',
    "sub/value.h": "#define VALUE 1\n",
    "README": "words",
}
CARELESS = "CFLAGS = -DFLAG=0\nprogram: main.o other.o\n\tcc $^ -o $@\n"
CAREFUL = CARELESS + "CFLAGS += -MMD\n-include *.d\n"
CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(program C)
set(FLAG 0 CACHE STRING "")
add_executable(program main.c other.c)
target_compile_definitions(program PRIVATE FLAG=${FLAG})
set_target_properties(program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR})
"""
HEADER = {"sub/value.h": "#define VALUE 2\n"}
UNIT = {"other.c": SOURCES["other.c"].replace("10", "30")}


class Side:
    def __init__(self, folder, files, command="make"):
        self.checkout, self.root, self.command = folder / "checkout", folder / "head", command
        assert self.build(SOURCES | files) == (True, 11)

    def build(self, changes, setting=""):
        """Whether it began from nothing, and what the program then computes."""
        write_files(self.checkout, changes)
        kept = KeptFolder(self.root, self.checkout, source_files(self.checkout, "."))
        clean = kept.build(self._run, setting, self.root / "program")
        return clean, subprocess.call(self.root / "program")

    def _run(self):
        if subprocess.run(self.command, shell=True, cwd=self.root, capture_output=True).returncode:
            raise Failed("build_failed", "")


@pytest.mark.parametrize(
    ("makefile", "changes", "expected"),
    [
        (CARELESS, {"README": "other words", "NEWS.txt": ""}, (False, 11)),
        (CARELESS, UNIT, (False, 31)),
        (CARELESS, HEADER, (True, 22)),
        (CARELESS, HEADER | UNIT, (True, 62)),
        (CAREFUL, HEADER, (False, 22)),
        (CAREFUL.replace("-include *.d", ""), HEADER | UNIT, (True, 62)),
        (CAREFUL, {"Makefile": CAREFUL.replace("FLAG=0", "FLAG=5")}, (True, 16)),
        ("program: main.c\n\tcc -DFLAG=0 main.c other.c -o $@\n", UNIT, (True, 31)),
        ("all: other.o program\nprogram:\n\tcc -DFLAG=0 main.c other.o -o $@\n", UNIT, (True, 31)),
    ],
    ids=["docs", "unit", "header", "both", "tracked", "lists-unused", "flags", "unit-unnamed", "not-linked"],
)
def test_make_gives_the_new_program_however_little_it_knows(tmp_path, makefile, changes, expected):
    assert Side(tmp_path, {"Makefile": makefile}).build(changes) == expected


@pytest.mark.parametrize("header", ["sub/value.h", "outer.h"])
def test_a_header_is_not_left_to_make_where_only_some_rules_list_theirs(tmp_path, header):
    """As in a Makefile whose C files are compiled with -MMD, and whose CUDA files are not."""
    files = {"Makefile": CAREFUL + "other.o: other.c\n\tcc -c $<\n", "outer.h": '#include "sub/value.h"\n'}
    files["other.c"] = SOURCES["other.c"].replace("sub/value.h", header)
    assert Side(tmp_path, files).build(HEADER) == (True, 22)


@pytest.mark.parametrize("generator", ["Ninja", "'Unix Makefiles'"])
def test_cmake_builds_on_top_until_its_own_files_change(tmp_path, generator):
    side = Side(tmp_path, {"CMakeLists.txt": CMAKE}, f"cmake -B build -G {generator} && cmake --build build")
    assert side.build(HEADER) == (False, 22)
    assert side.build({"CMakeLists.txt": CMAKE.replace("FLAG 0", "FLAG 5")}) == (True, 27)


def test_what_a_failed_or_interrupted_build_leaves_is_not_trusted(tmp_path):
    side = Side(tmp_path, {"Makefile": CARELESS})
    with pytest.raises(Failed):
        side.build({"other.c": "oops"})
    assert side.build(UNIT) == (False, 31)
    with pytest.raises(Failed):
        side.build({"other.c": None})
    assert side.build(UNIT) == (True, 31)

    def interrupted():
        (side.root / "other.o").write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        KeptFolder(side.root, side.checkout, source_files(side.checkout, ".")).build(interrupted, "", None)
    assert side.build({}) == (True, 31)
    assert side.build({}, setting="another compiler") == (True, 31)


def test_a_generated_file_that_is_out_of_date_is_made_again(tmp_path):
    write_files(tmp_path / "checkout", {"sub/value.h": "#define VALUE 5\n"})
    os.utime(tmp_path / "checkout/sub/value.h", (1e9, 1e9))
    files = {name.replace("sub/value.h", "a.in"): text for name, text in SOURCES.items()}
    write_files(
        tmp_path / "checkout", files | {"Makefile": CARELESS + "main.o: sub/value.h\nsub/value.h: a.in\n\tcp $< $@"}
    )
    kept = KeptFolder(tmp_path / "head", tmp_path / "checkout", sorted(source_files(tmp_path / "checkout", ".")))
    kept.build(lambda: subprocess.run("make", cwd=tmp_path / "head", check=True, capture_output=True), "", None)
    assert subprocess.call(tmp_path / "head/program") == 11


def test_the_users_own_build_is_neither_used_nor_touched(tmp_path):
    checkout = tmp_path / "checkout"
    write_files(checkout, SOURCES | UNIT | {"Makefile": CARELESS, "build/CMakeCache.txt": "", "build/Makefile": ""})
    subprocess.run("make", cwd=checkout, check=True, capture_output=True)
    side = Side(tmp_path, {})
    assert subprocess.call(checkout / "program") == 31 and not (side.root / "build").exists()

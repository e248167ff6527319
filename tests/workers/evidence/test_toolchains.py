from kernwatch.workers.evidence.toolchains import build_command, library_versions, toolchain
from kernwatch.workers.wire.plans import Command, Recipe


def test_only_the_flags_that_differ_are_named():
    before, after = (Recipe(source="k.c", entry="k", flags=["-g", level]) for level in ("-O3", "-O1"))
    assert toolchain(before, after) == "it is built with `-O1` (`-O3` before)"
    assert toolchain(before, before) is None


def test_a_shell_command_is_compared_word_by_word():
    lines = "make bench FAST=1", "make bench"
    before, after = (Command(argv=["sh", "-c", line], folder=".", inputs=[], timeout=1) for line in lines)
    assert build_command(before, after) == "it is no longer built with `FAST=1`"


def test_only_libraries_that_both_sides_import_are_compared():
    before, after = {"numpy": "2.1", "triton": "3.5"}, {"numpy": "2.1", "triton": "3.6", "scipy": "1.9"}
    assert library_versions(before, after) == "it runs with `triton 3.6` (`3.5` before)"
    assert library_versions(after, {"numpy": "2.1"}) is None

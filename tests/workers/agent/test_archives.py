import io
import os
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernwatch.workers.agent import archives
from kernwatch.workers.agent.archives import BadArchive, extract


def entry(name, content=b"", link="", **attributes):
    info = tarfile.TarInfo(name)
    info.size, info.linkname, info.type = len(content), link, tarfile.SYMTYPE if link else tarfile.REGTYPE
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, io.BytesIO(content)


def pack(folder, *entries):
    with tarfile.open(folder / "sources.tar.gz", "w:gz") as tar:
        for info, content in entries:
            tar.addfile(info, content)
    return folder / "sources.tar.gz"


def test_files_modes_and_inner_links_arrive(tmp_path):
    archive = pack(
        tmp_path,
        entry("a b/µ.c", b"text"),
        entry("build.sh", b"#!", mode=0o4777),
        entry("bench/shared", link="../a b"),
    )
    assert extract(archive, tmp_path / "root") == []
    assert (tmp_path / "root/bench/shared/µ.c").read_text() == "text"
    assert (tmp_path / "root/build.sh").stat().st_mode & 0o7777 == 0o755


def test_links_that_lead_out_are_left_out_by_name(tmp_path):
    links = {"absolute": str(tmp_path), "up": "..", "a/top": "..", "chain": "a/top/.."}
    archive = pack(tmp_path, *(entry(name, link=target) for name, target in links.items()))
    assert extract(archive, tmp_path / "root") == ["absolute", "up", "chain"]
    assert [path.name for path in (tmp_path / "root").iterdir()] == ["a"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (lambda out: [entry("../out/x")], "outside its folder"),
        (lambda out: [entry(f"{out}/x")], "outside its folder"),
        (lambda out: [entry("a", link="b"), entry("a/x")], "name 'a' twice"),
        (lambda out: [entry("a"), entry("a")], "name 'a' twice"),
        (lambda out: [entry("a", link=f"{out}/x", type=tarfile.LNKTYPE)], "not a file"),
        (lambda out: [entry("a", type=tarfile.FIFOTYPE)], "not a file"),
        (lambda out: [entry("a/" * 101 + "x")], "100 folders deep"),
        (lambda out: [entry(str(number)) for number in range(4)], "over 3 files"),
        (lambda out: [entry("a", bytes(600)), entry("b", bytes(600))], "narrow the project's paths"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, monkeypatch, entries, message):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 3)
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    out = tmp_path / "out"
    out.mkdir()
    with pytest.raises(BadArchive, match=message):
        extract(pack(tmp_path, *entries(out)), tmp_path / "root")
    assert not list(out.iterdir())


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_archive_is_refused(tmp_path, kept):
    archive = pack(tmp_path, entry("a", os.urandom(100_000)))
    os.truncate(archive, int(archive.stat().st_size * kept))
    with pytest.raises(BadArchive, match="damaged"):
        extract(archive, tmp_path / "root")


def paths(*parts):
    return st.lists(st.sampled_from(parts), min_size=1, max_size=3).map("/".join)


@pytest.mark.parser
@settings(max_examples=200)
@given(st.dictionaries(paths("a", "b", "c"), st.just("") | paths("a", "b", "..", "."), max_size=4))
def test_no_mix_of_links_leads_out(entries):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name, "x/y/z/root").resolve()
        root.parent.mkdir(parents=True)
        try:
            extract(pack(Path(name), *(entry(path, link=target) for path, target in entries.items())), root)
        except BadArchive as error:
            assert "twice" in str(error)
        assert list(root.parent.iterdir()) == [root]
        assert all(Path(os.path.realpath(root / path)).is_relative_to(root) for path in entries)

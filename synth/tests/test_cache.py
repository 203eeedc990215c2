import os

import pytest

from dstc_synth.tools.cache import cache_root, cached


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: os.truncate(folder / "inner" / "result", 3),
        lambda folder: (folder / "inner" / "result").write_text("wrong!"),
        lambda folder: (folder / "inner" / "result").unlink(),
        lambda folder: (folder / ".done").write_bytes(b"\xff"),
    ],
)
@pytest.mark.parametrize("name", ["cache", "my cache"])
def test_a_damaged_entry_is_rebuilt(damage, name, tmp_path, monkeypatch):
    monkeypatch.setenv("DSTC_CACHE", str(tmp_path / name))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    sites = []

    def build(folder):
        sites.append(str(folder))
        (folder / "inner").mkdir()
        (folder / "inner" / "result").write_text("right!")

    cached("test", [], build)
    damage(cached("test", [], build))
    folder = cached("test", [], build)
    assert (folder / "inner" / "result").read_text() == "right!"
    assert folder.is_relative_to(tmp_path / name)
    assert len(sites) == 2 and " " not in sites[0]


def test_a_read_only_home_gives_way_to_a_private_folder(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # not even root can make a folder in a file
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("DSTC_CACHE", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert cache_root().parent == tmp_path and cache_root().stat().st_mode & 0o777 == 0o700

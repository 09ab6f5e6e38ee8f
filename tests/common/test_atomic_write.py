import os
from pathlib import Path

import pytest

from hal.errors import BadInput
from sonarbench_common.atomic_write import check_outputs, write_file


def test_write_file_syncs_content_then_directory(tmp_path, monkeypatch):
    path, syncs = tmp_path / "a.txt", []
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", lambda file: syncs.append((os.fstat(file).st_ino, path.read_text())))
    write_file(path, "new")
    assert syncs == [(path.stat().st_ino, "old"), (tmp_path.stat().st_ino, "new")]


def test_write_file_accepts_longest_name(tmp_path):
    path = tmp_path / ("é" * 125 + ".txt")
    write_file(path, "new")
    assert path.read_text() == "new"


@pytest.mark.parametrize("name", ["loop", "x" * 300, "dangling"])
def test_check_outputs_refuses_unusable_path(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "dangling").symlink_to("absent/file")
    with pytest.raises(BadInput, match="can't be written"):
        check_outputs([tmp_path / name])


def test_check_outputs_allows_shared_device():
    check_outputs([Path(os.devnull)] * 2, [Path(__file__)])

import itertools
import sys
from types import SimpleNamespace

import pytest

from sonarbench_common import progress


@pytest.fixture(autouse=True)
def _fake_clock(monkeypatch):
    """Each reading of the clock is 4 s after the previous one."""
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count(step=4).__next__))


def test_show_progress_logs_rate_limited_lines_without_terminal(capsys):
    with progress.show_progress("sweep", 2000) as update:
        for completed in range(1, 7):
            update(completed, "0 failed")
    assert capsys.readouterr() == ("", "sweep: 3 of 2,000 runs, 0 failed\nsweep: 6 of 2,000 runs, 0 failed\n")


def test_show_progress_draws_nested_bars_on_terminal(capsys, monkeypatch, request):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    progress._get_console.cache_clear()
    request.addfinalizer(progress._get_console.cache_clear)
    with progress.show_progress("outer", 5, completed=2), progress.show_progress("inner", 9) as update:
        update(7, "[not markup]")
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert all(text in stderr for text in ("outer", "2/5", "inner", "7/9", "[not markup]"))

"""When a search shows its progress bar."""

import io
import sys
import threading

import pytest
from bandwidth_cases import regression, wavy

from kernfit.bandwidth import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("setting", "stream", "slow", "shown"),
    [
        ("auto", Terminal, True, True),
        ("auto", Terminal, False, False),
        ("auto", io.StringIO, True, False),
        (True, io.StringIO, False, True),
        (False, Terminal, True, False),
    ],
)
def test_the_bar_shows_only_where_it_is_wanted(monkeypatch, setting, stream, slow, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0 if slow else 1e6)
    threads = threading.active_count()
    regression(*wavy(50), progress=setting)
    assert ("Selecting bandwidths" in sys.stderr.getvalue()) == shown
    assert threading.active_count() == threads

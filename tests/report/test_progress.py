"""The bar appears only for slow work that someone is watching."""

import io
import sys
from types import ModuleType

import pytest

from formulae.report import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def work(monkeypatch, stream, *, seconds, enabled=True, notebook=False):
    """What four steps that take this long in all write to the stream."""
    clock = iter(seconds * step / 4 for step in range(5))
    monkeypatch.setattr(progress, "monotonic", clock.__next__)
    monkeypatch.setattr(sys, "stdout" if notebook else "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    with progress.progress_bar("Fitting", total=4, enabled=enabled) as tick:
        for _ in range(4):
            tick()
    return stream.getvalue()


@pytest.mark.parametrize(("stream", "notebook"), [(Terminal, False), (io.StringIO, True)])
def test_slow_work_shows_a_bar_that_counts_the_steps_already_done(monkeypatch, stream, notebook):
    shown = work(monkeypatch, stream(), seconds=5, notebook=notebook)
    assert "Fitting" in shown
    assert "2/4" in shown


@pytest.mark.parametrize(
    ("stream", "seconds", "enabled"),
    [(Terminal, 1.9, True), (Terminal, 5, False), (io.StringIO, 5, True)],
)
def test_otherwise_tqdm_is_not_even_imported(monkeypatch, stream, seconds, enabled):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    assert work(monkeypatch, stream(), seconds=seconds, enabled=enabled) == ""

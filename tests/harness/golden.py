"""Output that must not change by accident. `make golden` rewrites tests/golden; read its diff."""
import os

from .machine import ROOT


def assert_is_golden(name, text):
    file = ROOT / "tests/golden" / name
    if "TRACEWELL_WRITE_GOLDEN" in os.environ:
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    assert text == file.read_text(), f"{name} differs; if that is meant, run 'make golden'"

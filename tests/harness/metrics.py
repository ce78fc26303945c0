"""Prometheus text."""
from pathlib import Path


def read_metrics(path):
    """Each sample's value, by its name and labels as they are written."""
    samples = (line.rpartition(" ") for line in Path(path).read_text().splitlines())
    return {series: float(value) for series, _, value in samples if not series.startswith("#")}

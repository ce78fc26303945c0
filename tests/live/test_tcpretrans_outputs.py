"""Several -o in one run of tcpretrans."""
import pytest

from harness import json_lines
from test_tcpretrans import Wire, lose_one, segments


@pytest.mark.every_interrupt
@pytest.mark.slow
def test_a_prometheus_file_makes_every_output_count(tmp_path):
    wire = Wire()
    client, server = wire.connect()
    flows, metrics = tmp_path / "a.jsonl", tmp_path / "a.prom"
    tool = wire.trace("-e", "-o", "-", "-o", flows, "-o", metrics)
    lose_one(client, server)
    *_, header, row = wire.finish(tool).stdout.splitlines()
    [flow] = json_lines(flows.read_text())
    assert segments([flow]) == wire.resent() > 0
    assert header.endswith("RETRANSMITS  EVENTS  FAILED PID     COMM")
    assert row.endswith(f" {flow['segments']:10} {flow['events']:14} {0:7} {flow['pid']:<7} "
                        f"{flow['comm']}")
    assert f"tracewell_tcpretrans_events_total {flow['events']}\n" in metrics.read_text()

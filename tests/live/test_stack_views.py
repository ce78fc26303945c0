"""--brief, the filters and --pids in the tracing tools, and what a run says of its duration."""
import gzip
import re
import subprocess

import pytest

from harness import fails, json_lines, run, tool_path

TWO_SLEEPS = ["sh", "-c", "sleep 0.2 & sleep 0.2; wait"]


def test_every_format_gets_the_same_filtered_run(tmp_path):
    files = [tmp_path / f"out.{ending}" for ending in ("folded", "jsonl", "pb.gz", "svg")]
    result = run("offcputime", "--brief", "--pids", "--focus", "*nanosleep*", "-o", "-",
                 *(f"--output={file}" for file in files), "--", *TWO_SLEEPS)
    folded, records, pprof, svg = files
    dropped = re.search(r"^offcputime: dropped (([\d.]+)% by --focus.*)$", result.stderr, re.M)
    assert 0 < float(dropped[2]) < 100
    assert f"\nDropped {dropped[1]}\n" in result.stdout and dropped[1] in svg.read_text()

    for saved in (records, pprof):
        drawn = run("flamegraph", saved)
        assert dropped[1] in drawn.stderr and "filtered when saved" in drawn.stdout

    def functions(text):
        return text.split("FUNCTION\n")[1].split("\n\n")[0]

    assert functions(result.stdout) == functions(run("flamegraph", "--brief", records).stdout)
    records = json_lines(records.read_text())
    assert {record["comm"] for record in records} == {"sleep"}
    roots = {line.split(";")[0] for line in folded.read_text().splitlines()}
    assert len(roots) == 2 and roots == {f"sleep-{record['pid']}" for record in records}
    assert all(f"  {root}\n" in result.stdout for root in roots)
    assert "do_nanosleep" in result.stdout and "__schedule" not in result.stdout
    strings = gzip.decompress(pprof.read_bytes())
    assert b"do_nanosleep" in strings and b"do_wait" not in strings


@pytest.mark.parametrize("command", [
    "offcputime --brief -f", "offcputime --slower 1 --focus f", "profile --top --ignore f"])
def test_an_option_that_would_do_nothing_is_refused(command):
    fails(*command.split(), "--", "true", status=2)


@pytest.mark.parametrize("command", [
    "funccount -d 0.1 t:sched:sched_process_exit", "syscount -d 0.1", "tcpretrans 0.1"])
def test_a_duration_is_in_the_banner_and_the_wait_for_the_command_is_told(command):
    tool, *args = command.split()
    with subprocess.Popen([tool_path(tool), *args, "--", "timeout", "60", "cat"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        told = process.stderr.readline()
        text, _ = process.communicate()
    assert re.fullmatch(rf"{tool}: tracing has ended; waiting for timeout \(PID \d+\) to exit\n",
                        told)
    assert text.splitlines()[0].endswith(" for 0.1 secs.") and process.returncode == 0

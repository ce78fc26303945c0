"""The USDT probes of Debian's Python, PostgreSQL and OpenJDK."""
from pathlib import Path

import pytest

from harness import json_lines, sh, start, wait_until
from harness.probed import Probed, probe_counts
from harness.servers import Postgres

pytestmark = pytest.mark.host_only


def installed(pattern):
    found = sorted(Path("/usr").glob(pattern))
    return found[-1] if found else pytest.skip(f"/usr/{pattern} is not installed")


def test_python_function_entries_with_their_strings(tmp_path):
    if "function__entry" not in sh("readelf", "-n", installed("bin/python3")).stdout:
        pytest.skip("this release of Python has no function__entry probe")
    script = tmp_path / "shop.py"
    script.write_text("import sys\n"
                      "def checkout(): pass\n"
                      "sys.setprofile(lambda *_: None)  # without it, 3.11 passes the probe by\n"
                      "print(flush=True)\n"
                      "for line in sys.stdin:\n"
                      "    for _ in range(int(line.split()[1])): checkout()\n"
                      "    print(flush=True)\n")
    python = Probed(installed("bin/python3"), script)
    text = python.trace("probesnoop", "-j", "u::function__entry", "arg1:str", "arg2:str", "arg3",
                        "--where", 'arg2 == "checkout"', doing=("call", 25))
    assert [line["args"] for line in json_lines(text)] \
        == [{"arg1": str(script), "arg2": "checkout", "arg3": 2}] * 25


def test_postgresql_queries_from_start_to_done():
    backend = Postgres().spawn("postgres", "--single", "-F", "-D", "data", "postgres")
    wait_until(lambda: "backend>" in backend.output())

    span = ("-j", "-p", backend.pid, "u:postgres:query__start", "--until", "u:postgres:query__done")
    histogram = start("funclatency", *span)
    slow = start("funclatency", *span, "--slower", 50, "--show", "arg1:str")
    for query in "select 1;", "select pg_sleep(0.05);", "select 2;":
        backend.send(query)
    wait_until(lambda: backend.output().count("backend>") == 4)
    [line] = json_lines(histogram.stop().stdout)
    assert line["count"] == 3 and line["max_ns"] >= 50_000_000
    assert "select pg_sleep(0.05);\n" in [x["args"]["arg1"] for x in json_lines(slow.stop().stdout)]


def test_java_collections(tmp_path):
    (tmp_path / "Collect.java").write_text("""public class Collect {
        public static void main(String[] args) throws Exception {
            System.out.println();
            for (int c; (c = System.in.read()) >= 0; ) {
                if (c != '\\n') continue;
                for (int i = 0; i < 5; i++) System.gc();
                System.out.println();
            }
        }
    }""")
    java = Probed(installed("lib/jvm/*/bin/javac").with_name("java"), "-XX:+UseSerialGC",
                  "-Xmn200m", "-XX:-UsePerfData", tmp_path / "Collect.java")
    pauses = java.watch("funclatency", "-j", "u:jvm:gc__begin", "--until", "u:jvm:gc__end")
    text = java.trace("funccount", "-j", "u:jvm:gc__begin", "--where", "arg1 == 1", doing=("gc",))
    assert probe_counts(text) == {"hotspot:gc__begin": 5}
    assert json_lines(pauses.stop().stdout)[0]["count"] == 5

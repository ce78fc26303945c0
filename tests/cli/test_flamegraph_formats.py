"""flamegraph reads what other tools, and our other formats, save."""
import gzip

import pytest

from harness import ROOT, fails, run
from harness.pictures import svg_boxes, svg_texts

STORED = ROOT / "tests/samples/runs-1"


def sample(leaf, event="250000 cpu-clock"):
    return (f"my shop  41/42 [001]  90.010000:  {event}: \n\t  401136 {leaf}+0x12 (/srv/shop)\n"
            "\t  4011a0 main+0x34 (/srv/shop (deleted))\n\n")


PERF = sample("parse") * 3 + sample("write")
BPFTRACE = ("Attaching 1 probe...\n\n@[, \n    parse+18\n    main+52\n, shop]: 3\n"
            "@[\n    vfs_write+7\n    entry_SYSCALL_64+1\n, \n    main+90\n, shop]: 1\n")
BPFTRACE_FOLDED = "shop;main;parse 3\nshop;main;entry_SYSCALL_64;vfs_write 1\n"
LEAK = ('{"schema":1,"tool":"memleak","end":"2026-01-01T00:00:0%dZ","unit":"bytes","value":4,'
        '"stack":[{"name":"main"}]}\n')
FORMATS = {
    "perf": (PERF, "my shop;main;parse 3\nmy shop;main;write 1\n"),
    "perf, no call chains": (
        "# header\n      dd 7 1.000001: 9 cpu-clock:  7f4b [unknown] (/lib/libc.so.6)\n"
        "      dd 7 1.000002: 9 cpu-clock:  7f4c f(int)+0x1 (/bin/dd)\n",
        "dd;[libc.so.6] 1\ndd;f(int) 1\n"),
    "bpftrace": (BPFTRACE, BPFTRACE_FOLDED),
    "bpftrace, user stack first": (
        "@x[shop, \n    main+9\n, \n    vfs_write+7\n    entry_SYSCALL_64+1\n]: 2\n@x[a, , ]: 1\n",
        "shop;main;entry_SYSCALL_64;vfs_write 2\na 1\n"),
    "dtrace": ("\n  sh\n      unix`read+0x1\n\n      sh`main+0x34\n        3\n",
               "sh;sh`main;unix`read 3\n"),
    "profile": ("Sampling at 49 Hertz... Hit Ctrl-C to end.\n\n    vfs_read+0x1 [kernel]\n    --\n"
                "    a.so+0x10+0x2 [a.so]\n    -                my app (42)\n        5\n\n",
                "my app;a.so+0x10;-;vfs_read 5\n"),
    "offwaketime": ("\n    waker:           feeder 43\n    main\n    wake\n"
                    "    --               --\n    sleep\n    read\n"
                    "    target:          app 42\n        5\n",
                    "app;read;sleep;--;wake;main;feeder 5\n"),
    "wakeuptime": ("\n    target:          pool 1\n    ffffffff81000000 wake+0x1\n"
                   "    waker:           pool 2\n        5\n", "pool 2;wake;pool 1; 5\n"),
    "stackcount": ("\n  read\n  main\n    b'app' [42]\n    5\n\n  idle\n    2\n",
                   "app;main;read 5\nidle 2\n"),
}


def draw(data, *args):
    return run("flamegraph", *args, input=data if isinstance(data, bytes) else data.encode(),
               binary=True)


def shape(result):
    return [(title, box["x"], box["width"]) for title, box in svg_boxes(result.stdout).items()]


@pytest.mark.parametrize("name", FORMATS)
def test_text_gives_the_boxes_of_its_folded_form(name):
    text, folded = FORMATS[name]
    expected = shape(draw(folded, "--unit", "x"))
    for data in (text, "\ufeff" + text.replace("\n", "\r\n"), gzip.compress(text.encode())):
        result = draw(data, "--unit", "x")
        assert (shape(result), result.stderr) == (expected, b"")


@pytest.mark.parametrize("data, total, warning", [
    (PERF + sample("parse", "7 page-faults"), "4 samples", ":17: a second event"),
    (PERF + "shop 1 90.020000: PERF_RECORD_LOST lost 5\n", "4 samples", ":17: a record that"),
    (PERF.rstrip(), "4 samples", "may be cut off"),
    (BPFTRACE + "@other[\n    main+1\n]: 9\n@n: 4\n", "4 samples", ":13: a bpftrace map other"),
    (BPFTRACE + "@[\n    main+1\n", "4 samples", ":14: an entry"),
    (BPFTRACE + "@[\n    f+1\n]: count 2, average 3, total 6\n", "4 samples", "no plain count"),
    (BPFTRACE * 2, "8 samples", "without clear()"),
    (FORMATS["profile"][0] + "    main\n", "5 samples", ":9: frames with no count"),
    (FORMATS["profile"][0] + "        12\n", "5 samples", ":9: a number below no frames"),
    (LEAK % 1 + LEAK % 2, "8 bytes", "several reports of memleak"),
    ("Run 7\n\nshop;main 3\n", "10 samples", "line 1 is counted as a thread with no frames"),
    ("shop;main 3\nsum 3\n", "6 samples", "line 2 is counted as a thread with no frames"),
], ids=range(12))
def test_nothing_doubtful_passes_in_silence(data, total, warning):
    result = draw(data)
    assert shape(result)[0][0] == f"all ({total}, 100.00%)"
    assert warning in result.stderr.decode()


def test_a_thread_with_no_frames_is_no_title():
    assert draw("shop 1\nshop;main 3\nkworker/0:1 2\n").stderr == b""


def test_wakeuptimes_lines_count_time():
    lines = "feeder;main;write;try_to_wake_up;app 1500\n[not woken];app 500\n"
    assert shape(draw(lines))[0][0] == "all (2 ms, 100.00%)"
    assert shape(draw(lines + "app;main;spin 1\n"))[0][0] == "all (2,001 samples, 100.00%)"


def test_a_counter_is_weighed_by_its_periods():
    result = draw(sample("parse", "900 cycles:u") + sample("write", "100 cycles:u"))
    assert "parse (900 cycles:u, 90.00%)" in svg_boxes(result.stdout)


def test_two_counts_are_before_and_after():
    result = draw("main;parse 10 30\nmain;write 40 20\n")
    assert "parse (30 samples, 60.00%; +200.0% from 10 samples)" in svg_boxes(result.stdout)
    assert b"before and after" in result.stderr


@pytest.mark.parametrize("name, total", [
    ("profile.jsonl", "22 samples"), ("stackcount.jsonl", "190 bytes"),
    ("offwaketime.jsonl", "282 ms"), ("offcputime.folded", "60.5 ms"),
    ("offcputime-wall.jsonl", "64.4 ms"), ("offcputime-wall.pb.gz", "69.8 ms"),
    ("profile.pb.gz", "44.1 ms"),
])
def test_stored_runs_open_with_their_unit(name, total):
    result = run("flamegraph", STORED / name)
    assert (shape(result)[0][0], result.stderr) == (f"all ({total}, 100.00%)", "")


def test_pprof_gives_the_boxes_of_the_same_stacks_folded():
    pprof, folded = (shape(run("flamegraph", ROOT / f"tests/samples/stacks/chain.{ending}"))
                     for ending in ("pb.gz", "folded"))
    assert {box[0] for box in pprof} == {box[0] for box in folded if box[0][:2] != "- "}


@pytest.mark.parametrize("name, roots", [("services.jsonl", ["checkout.service", "chain"]),
                                         ("labels.pb.gz", ['db"', "app"])])
def test_a_service_is_the_root(name, roots):
    boxes = shape(run("flamegraph", ROOT / "tests/samples/stacks" / name))
    assert [title.split()[0] for title, *_ in boxes[1:3]] == roots


@pytest.mark.parametrize("endings", [("folded", "jsonl"), ("jsonl", "folded")])
def test_a_run_is_unchanged_from_itself_in_another_format(endings):
    paths = [ROOT / f"tests/samples/stacks/services.{ending}" for ending in endings]
    picture = run("flamegraph", "--diff", *paths).stdout
    assert "in stacks that are gone: 0.00% of before" in svg_texts(picture)
    assert len(shape(run("flamegraph", *paths))) == len(shape(run("flamegraph", paths[0])))


@pytest.mark.parametrize("ending", ["jsonl", "pb.gz"])
def test_a_saved_wall_clock_profile_holds_waits(ending):
    path = STORED / f"offcputime-wall.{ending}"
    assert "Wall-clock flame graph" in svg_texts(run("flamegraph", path).stdout)
    assert "__schedule" not in run("flamegraph", "--brief", path).stdout


def test_a_new_task_s_wait_for_its_first_turn_is_time():
    lines = "sh;wait4;schedule;__schedule 1500\nsh;fork;ret_from_fork;schedule_tail 500\n"
    assert shape(draw(lines))[0][0] == "all (2 ms, 100.00%)"


def test_what_cannot_be_read_is_refused(tmp_path):
    whole = gzip.decompress((STORED / "profile.pb.gz").read_bytes())
    # One type, a location of a megabyte, and a sample that names it 8,000 times.
    repeated = (b"\x0a\0\x32\0\x22\x86\x80\x40\x08\x01\x7a\x80\x80\x40" + bytes(1 << 20)
                + b"\x12\xc5\x3e\x10\x01\x0a\xc0\x3e" + b"\x01" * 8000)
    for data, message in [(b"\x4a\x01\b\x48\x01" + repeated, "too large"),
                          (whole[:-3], "damaged"), (b"PERFILE2h\0", "perf script"),
                          (gzip.compress(whole + b"\x12\0" * 10_000_000, 1), "too large"),
                          (b"sh 4100\n\t401136 main\n\n", "no line is a stack")]:
        (tmp_path / "in").write_bytes(data)
        assert message in fails("flamegraph", tmp_path / "in")
    assert "draw them apart" in fails("flamegraph", STORED / "profile.jsonl",
                                      STORED / "offwaketime.jsonl")


def test_time_on_and_off_the_cpu_is_not_added_up_in_silence():
    result = run("flamegraph", STORED / "profile.pb.gz", STORED / "offwaketime.jsonl")
    assert "may measure different things" in result.stderr


def test_options_of_flamegraph_pl():
    result = draw("a;b 2\n", "--subtitle=S", "--factor=1.5", "--color=java", "--hash", "--cp",
                  "--fonttype=Arial", "--flamechart")
    assert "b (3 samples, 100.00%)" in svg_boxes(result.stdout)
    assert "about: S" in svg_texts(result.stdout)
    assert result.stderr.endswith(b"no effect: --fonttype --flamechart\n")
    assert b"by name, not by time" in result.stdout


def test_shares_are_of_a_given_total():
    assert "b (2 samples, 25.00%)" in svg_boxes(draw("a;b 2\n", "--total=8").stdout)
    assert b"less than" in draw("a;b 2\n", "--total=1").stderr


def test_a_comparison_is_not_drawn_in_colours_opposite_to_those_asked_for():
    path = STORED / "offcputime.folded"
    assert "--negate" in fails("flamegraph", "--negate", "--diff", path, path, status=2)


@pytest.mark.parametrize("least", ["20", "3%"])
def test_sizes_of_the_picture(least):
    picture = draw("a 96\nb 4\nc 2\n", "--width=624", "--height=30", "--minwidth", least).stdout
    found = svg_boxes(picture)
    assert [title[0] for title in found] == ["a", "a", "b"] and b'width="624"' in picture
    root = found["all (102 samples, 100.00%)"]
    assert (root["width"], root["height"]) == ("599.3", "29")

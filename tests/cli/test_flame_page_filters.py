"""The flame graph's page: leaving stacks out."""
import json

import pytest

from harness import ROOT, run
from harness.flame_page import STACKS, chosen

pytestmark = pytest.mark.host_only

ENTRY, SLEEP = "entry_SYSCALL_64_after_hwframe;do_syscall_64", "schedule;__schedule"
WAITS = f"""\
pool;start_thread;serve;epoll_wait;{ENTRY};do_epoll_wait;ep_poll;{SLEEP} 800
db;main;PortalRun;await_lock;epoll_wait;{ENTRY};do_epoll_wait;ep_poll;{SLEEP} 120
db;main;flush_log;__GI___libc_write;{ENTRY};vfs_write;io_schedule;{SLEEP} 50
kworker/0:1;ret_from_fork;kthread;worker_thread;{SLEEP} 30
"""


def own_weights(shown):
    return {name: cells[0] for name, cells in shown.table().items()}


def test_an_off_cpu_table_leads_with_the_program_and_idle_waits_can_go(flame_page):
    with flame_page(WAITS) as shown:
        assert list(own_weights(shown).items()) == [
            ("serve", "800 µs"), ("await_lock", "120 µs"), ("flush_log", "50 µs"),
            ("worker_thread", "30 µs")]
        shown.click("#by-total")
        assert "ep_poll" in shown.table() and "__schedule" not in shown.table()
        shown.click("#by-self")

        assert shown.text("#hide-idle") == "Hide idle (83.00%)"
        assert "83.00% by --ignore-idle" in run("flamegraph", "--brief", "--ignore-idle",
                                                input=WAITS).stdout
        shown.press("w")
        shown.reload()
        assert own_weights(shown) == {"await_lock": "120 µs", "flush_log": "50 µs"}
        assert shown.text("#left") == "Showing 170 µs, 17.00% of the total"
        assert chosen(shown) == ["all", "170 µs, 100.00%"]


@pytest.mark.parametrize("stacks", [
    WAITS + f"app;clone3;start_thread;take;pthread_cond_wait;{ENTRY};do_futex;{SLEEP} 7\n",
    f"app;ask;read;{ENTRY};{SLEEP};--;try_to_wake_up;pipe_write;{ENTRY};write;tell;feeder 7\n",
    "app;run_[j];work_[j] 5\napp;run_[j];work 3\napp 2\n",
    ";main;malloc;- 5\n;main;open;-;do_sys_open 2\n",
], ids=["waits", "chain", "compiled and not", "stackcount -d"])
def test_the_terminal_s_table_is_the_page_s(flame_page, stacks):
    text = run("flamegraph", "--brief", input=stacks).stdout
    rows = [line.split() for line in text.split("FUNCTION\n")[1].split("\n\n")[0].splitlines()]
    assert sum(float(own[:-1]) for own, _, _ in rows) == pytest.approx(100, abs=0.03)
    with flame_page(stacks) as shown:
        assert rows == [[cells[1], cells[3], name] for name, cells in shown.table().items()
                        if name != "waker: tell"]


def test_colours_change_no_figure():
    def drawn(stacks, *args):
        return run("flamegraph", *args, input=stacks).stdout

    busy = "app;main;copy;read 5\napp;main;copy;vfs_read_[k] 3\n"
    assert drawn(busy, "--brief", "--colors=blue") == drawn(busy, "--brief")
    assert drawn(busy, "--colors=blue") != drawn(busy)
    # flamegraph.pl's recipe for waits: the stacks tell what they are.
    assert drawn(WAITS, "--brief", "--color=io", "--countname=us") == drawn(
        WAITS, "--brief", "--off-cpu")


def test_the_shares_of_threads_and_of_idle_waits_follow_the_other_filters(flame_page):
    with flame_page(WAITS) as shown:
        shown.press("w")
        assert shown.texts("#thread option")[1:] == [
            "pool (0.00%)", "db (100.00%)", "kworker/0:1 (0.00%)"]
        shown.press("w", "/", "pool", "ENTER", "h")
        assert shown.texts("#thread option")[2] == "db (85.00%)"
        assert shown.text("#hide-idle") == "Hide idle (15.00%)"
        shown.press("s", "DOWN", "DOWN")
        assert shown.texts("#thread option")[2] == "db (85.00%)"
        assert shown.text("#hide-idle") == "Hide idle (0.00%)"


def test_lines_do_not_hide_what_a_function_is(flame_page):
    with flame_page("app;serve (a.c:3);epoll_wait (epoll.c:30) 9\napp;flush (a.c:9) 1\n",
                    "--off-cpu") as shown:
        assert list(shown.table()) == ["serve (a.c:3)", "flush (a.c:9)"]
        assert shown.text("#hide-idle") == "Hide idle (90.00%)"


def test_patterns_hide_and_keep_stacks(flame_page):
    with flame_page(STACKS) as shown:
        assert shown.find("#hide-idle").rect["width"] == 0
        shown.press("/", "copy", "ENTER", "o", "ESCAPE")
        assert own_weights(shown) == {"copy": "60"}
        shown.press("/", "/^par/", "ENTER", "h")
        assert own_weights(shown) == {"copy": "40"}
        assert shown.texts("#chips button") == ["Without /^par/", "Only with copy"]
        shown.click("#chips button:last-child")
        assert own_weights(shown) == {"copy": "40", "idle": "20", "vfs_write": "10"}

        shown.press("/", "/./", "ENTER", "h")
        assert shown.text("#details") == "No stack is left in this view."


def test_choosing_a_service_or_one_of_its_threads(flame_page):
    saved = json.loads((ROOT / "tests/samples/stacks/services.jsonl").read_text())
    lines = "".join(
        json.dumps({**saved, "service": service, "comm": comm, "value": value,
                    "stack": [*saved["stack"], {"name": name, "kind": "native"}]}) + "\n"
        for service, comm, name, value in [("shop", "web", "render", 50),
                                           ("shop", "gc", "mark", 20), ("mail", "web", "send", 30)])
    with flame_page(lines) as shown:
        assert [text.strip() for text in shown.texts("#thread option")] == [
            "All threads", "shop (70.00%)", "web (50.00%)", "gc (20.00%)", "mail (30.00%)",
            "web (30.00%)"]
        shown.press("s", "DOWN")
        assert own_weights(shown) == {"render": "50", "mark": "20"}
        shown.press("DOWN")
        assert own_weights(shown) == {"render": "50"}


def test_a_jvm_s_waits_are_the_java_methods_and_its_own_idle_threads_go(flame_page):
    stacks = """\
pool;run_[j];Shop.checkout_[j];ObjectMonitor::enter;pthread_cond_wait 2
main;Shop.main_[j];java.lang.Thread.sleep_[j];JVM_Sleep;pthread_cond_timedwait 3
GC Thread#0;GangWorker::loop;PosixSemaphore::wait;__new_sem_wait_slow64;do_futex_wait 90
GC Thread#0;GangWorker::loop;G1Task::work;Monitor::wait_without_safepoint_check 5
"""
    with flame_page(stacks, "--off-cpu") as shown:
        shown.press("w")
        assert own_weights(shown) == {
            "G1Task::work": "5 µs", "Shop.main": "3 µs", "Shop.checkout": "2 µs"}

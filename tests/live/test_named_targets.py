"""--container, --pod, --unit, --children and v1's cgroups, on trees laid out as runtimes do."""
import os
import re
import shutil
import signal
import sys
import uuid
from pathlib import Path

import pytest

from harness import (IN_GUEST, defer, fails, json_lines, need, run, sh, spawn, start, wait_until,
                     workload_path)
from harness.hosts import MadeUpHost, cgroup_mounts, new_id
from harness.probed import probe_counts
from harness.procfs import child_of, children_of, let_catch_up

smoke, slow, any_kernel = pytest.mark.smoke, pytest.mark.slow, pytest.mark.any_kernel
ANNS = "user.slice/user-1500.slice/user@1500.service"
ANNS_STORE = "var/home/ann/.local/share/containers/storage"


@pytest.fixture
def host(tmp_path):
    return MadeUpHost(tmp_path)


def pod_slice():
    uid = str(uuid.uuid4()).replace("-", "_")
    return f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice"


def watch(host, *args):
    return start("exitsnoop", "-j", *args, prefix=host.prefix)


def pids(output):
    return {line["pid"] for line in json_lines(output)}


def exits(tool):
    result = tool.stop()
    assert result.stderr == ""
    return pids(result.stdout)


def until_traced(host, tool, path):
    """Returns the PIDs of processes that ran there until one was seen."""
    ran = set()
    wait_until(lambda: ran.add(host.run_in(path)) or any(
        f'"pid":{pid},' in tool.output() for pid in ran))
    return ran


def lay_out_every_runtime(host):
    """Returns the service of each cgroup's path."""
    pod, unit = f"kubepods/besteffort/pod{uuid.uuid4()}", "system.slice/containerd.service"

    def kubelet(name, id):
        host.write(f"var/log/containers/{name}-{id}.log", "")

    def rootless(name, id):
        host.storage(name, id, store=ANNS_STORE, uid=1500)

    containers = [
        ("system.slice/docker-{}.scope", host.docker, "web", "web"),
        ("docker/{}/init.scope", host.docker, "db_1", "db_1"),
        (pod + "/{}", host.docker, "k8s_app_old-0_shop_1234_0", "shop/old-0/app"),
        (pod_slice() + "/cri-containerd-{}.scope", host.containerd, "shop/a/app", "shop/a/app"),
        (unit + "/kubepods-pod1.slice:cri-containerd:{}", host.containerd, "x/b/c", "x/b/c"),
        (pod + "/{}", host.containerd, "shop/c", "shop/c/POD"),
        (pod + "/{}", lambda *args: host.containerd(*args, "run/k3s/containerd"), "k/3/s", "k/3/s"),
        (pod_slice() + "/crio-{}.scope", host.storage, "k8s_app_d_shop_1234_2", "shop/d/app"),
        (pod + "/crio-{}", lambda *args: host.storage(*args, "volatile-containers.json"),
         "k8s_POD_e_shop_1234_0", "shop/e/POD"),
        (pod + "/{}", kubelet, "f-7d9_shop_side-car", "shop/f-7d9/side-car"),
        ("machine.slice/libpod-{}.scope/container", host.storage, "cache", "cache"),
        ("libpod_parent/libpod-{}", host.storage, "queue", "queue"),
        ("system.slice/q.service/libpod-payload-{}", host.storage, "quadlet", "quadlet"),
        (ANNS + "/user.slice/libpod-{}.scope", rootless, "hers", "hers"),
        ("docker/{}", host.docker, "a\x1b[2Jb", "a?[2Jb"),
    ]
    id = new_id()
    expected = {
        f"docker/{id}": id[:12],
        f"machine.slice/libpod-conmon-{id}.scope": f"libpod-conmon-{id}.scope",
        r"system.slice/system-php\x2dfpm.slice/php\x2dfpm@8.service/pool": "php-fpm@8.service",
        "batch/nightly": f"/{host.top.name}/batch/nightly",
    }
    for path, describe, name, service in containers:
        id = new_id()
        describe(name, id)
        expected[path.format(id)] = service
    return expected


@slow
def test_each_runtimes_containers_are_named(host):
    expected = lay_out_every_runtime(host)
    for path in list(expected)[::2]:  # the others begin during the run
        host.make(path)
    tool = watch(host, "--per-service", "--cgroup", host.top)
    services = {host.run_in(path): service for path, service in expected.items()}
    result = tool.stop()
    assert {line["pid"]: line["service"] for line in json_lines(result.stdout)} == services
    assert result.stderr == ""


@slow
def test_a_container_that_came_and_went_before_the_report_has_its_name(host):
    tool = start("tstates", "-j", "--per-service", "--cgroup", host.top, prefix=host.prefix)
    config = host.docker("brief", id := new_id())
    sh(*host.within(f"docker/{id}"), "sleep", 0.01)
    let_catch_up(tool)
    host.remove("docker")
    config.unlink()
    assert {line["service"] for line in json_lines(tool.stop().stdout)} == {"brief"}


@slow
def test_names_outlast_more_new_cgroups_than_the_tool_can_be_told_of(host):
    tool = watch(host, "--per-service", "--cgroup", host.top)
    tool.signal(signal.SIGSTOP)
    for number in range(1000):
        host.make(f"job{number}.service")
    pid = host.run_in("job999.service")
    tool.signal(signal.SIGCONT)
    (line,) = json_lines(tool.stop().stdout)
    assert (line["pid"], line["service"]) == (pid, "job999.service")


@smoke
def test_a_unit_loses_nothing_to_a_restart_though_the_tool_does_not_run(host):
    name = f"shop-{new_id()[:8]}"
    unit = host.make(f"system.slice/{name}.service")
    tool = watch(host, "--unit", name)
    expected = {host.run_in(unit)}
    tool.signal(signal.SIGSTOP)
    host.remove(unit)
    expected |= {host.run_in(unit), host.run_in(f"{unit}/workers")}
    tool.signal(signal.SIGCONT)
    for stranger in f"{ANNS}/{name}.service", f"docker/{new_id()}/{unit}", f"{unit}.service":
        host.run_in(stranger)
    # The tool has judged those by the time that it has found this one.
    moved = until_traced(host, tool, f"other.slice/{name}.service")
    for stranger in f"{ANNS}/{name}.service", "system.slice":
        host.run_in(stranger)
    assert pids(tool.stop().stdout) - moved == expected


@slow
def test_a_containers_name_is_followed_to_a_new_one_and_to_no_stranger(host):
    old, new, other, hers = (new_id() for _ in range(4))
    host.docker("web", old)
    host.docker("web2", other)
    host.storage("web", hers, store=ANNS_STORE, uid=1500)
    host.make(f"docker/{old}")
    by_name, by_id = watch(host, "--container", "web"), watch(host, "--container", old[:6])
    before = host.run_in(f"docker/{old}")
    host.remove(f"docker/{old}")
    host.docker("web-old", old)
    host.docker("web", new)
    strangers = f"docker/{other}", f"{ANNS}/libpod-{hers}.scope", f"{ANNS}/docker-{new}.scope"
    for path in *strangers, f"docker/{old}":
        host.make(path)
    after = until_traced(host, by_name, f"docker/{new}")
    for path in strangers:
        host.run_in(path)
    renamed = host.run_in(f"docker/{old}")
    assert pids(by_name.stop().stdout) - after == {before}
    assert exits(by_id) == {before, renamed}


@slow
def test_a_name_that_is_found_late_is_followed_with_a_warning(host):
    old, new = new_id(), new_id()
    host.containerd("shop/db-0/db", old)
    host.make(f"{pod_slice()}/{old}")
    tool = watch(host, "--container", "db", "--per-service")
    path = host.make(f"{pod_slice()}/{new}/inner")
    sh("sleep", 0.02)  # longer than a runtime takes to start one
    host.write(f"var/log/containers/db-0_shop_db-{new}.log", "")
    until_traced(host, tool, path)
    result = tool.stop()
    assert {line["service"] for line in json_lines(result.stdout)} == {"shop/db-0/db"}
    assert "shop/db-0/db started anew, and its first " in result.stderr


@slow
@any_kernel
def test_a_name_that_does_not_come_back_is_told_of(host):
    old, new = new_id(), new_id()
    host.containerd("shop/cart-1/app", old)
    path = host.make(f"{pod_slice()}/{old}")
    tool = watch(host, "--container", "app")
    host.remove(path)
    host.containerd("shop/cart-2/app", new)
    host.run_in(f"{pod_slice()}/{new}")
    let_catch_up(tool)
    result = tool.stop()
    assert result.stdout == ""
    assert result.stderr.endswith(" s: shop/cart-1/app ended, and has not come back\n")


def heap(pid):
    """Not the stack, where a saved vector register can leave a scrap of anything."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for low, high in re.findall(r"^(\w+)-(\w+) rw-p \S+ 00:00 0 *(?:\[heap])?$", maps, re.M):
            yield os.pread(memory.fileno(), int(high, 16) - int(low, 16), int(low, 16))


@slow
@any_kernel
def test_of_a_containers_settings_only_the_name_is_kept(host):
    tool = watch(host, "--per-service", "--cgroup", host.top)
    for describe, name in (host.docker, "first-name"), (host.containerd, "second/pod/name"):
        describe(name, id := new_id())
        until_traced(host, tool, f"any/{id}")
        memory = b"".join(heap(tool.pid))
        assert name.encode() in memory and b"hunter2" not in memory


@slow
def test_a_pod_has_all_its_containers_and_no_namesakes(host):
    pod, sandbox, app, namesake = pod_slice(), new_id(), new_id(), new_id()
    host.containerd("shop/cart", sandbox)
    host.containerd("shop/cart/app", app)
    host.make(f"{pod}/cri-containerd-{sandbox}.scope")
    tool = watch(host, "--pod", "cart")
    host.containerd("test/cart/app", namesake)
    host.run_in(f"{pod_slice()}/cri-containerd-{namesake}.scope")
    expected = {host.run_in(f"{pod}/cri-containerd-{id}.scope") for id in (sandbox, app)}
    assert exits(tool) == expected


@slow
@any_kernel
@pytest.mark.parametrize("args, words", [
    ("--container checkuot", "no running container is called checkuot; did you mean checkout?"),
    ("--container app", "app could be several containers; give one of shop/cart/app (aaaaaaaaaaaa)"
                        ", test/cart/app (aaaabbbbbbbb)"),
    ("--container aaaa", "aaaa could be several containers"),
    ("--pod cart", "cart could be several pods; give one of shop/cart, test/cart"),
    ("--pod prod/cart", "no running pod is called prod/cart"),
    ("--unit postgres_ql", "did you mean postgresql@15-main.service"),
    ("--unit her-own", "only a user or a container runs a unit her-own; for that one, use"),
])
def test_a_bad_name_is_an_error_that_lists_the_near_ones(host, args, words):
    for id, name in ("a" * 64, "shop/cart/app"), ("aaaa" + "b" * 60, "test/cart/app"):
        host.containerd(name, id)
        host.make(f"{pod_slice()}/{id}")
    host.docker("checkout", id := new_id())
    for path in f"docker/{id}", "postgresql@15-main.service", f"{ANNS}/her-own.service":
        host.make(path)
    assert words in fails("runqlat", *args.split(), 1, 1, prefix=host.prefix)


@slow
@any_kernel
@pytest.mark.parametrize("planted", ["fifo", "link", "roots", "huge", "deep"])
def test_what_a_user_plants_in_her_store_is_passed_over(host, planted):
    id = new_id()
    file = host.storage("secret", id, store=ANNS_STORE, uid=0 if planted == "roots" else 1500)
    if planted == "fifo":
        file.unlink()
        os.mkfifo(file)
        os.chown(file, 1500, 1500)
    elif planted == "link":
        file.symlink_to(file.rename(file.with_name("other")).name)
        os.lchown(file, 1500, 1500)
    elif planted == "huge":
        os.truncate(file, 1 << 36)
    elif planted == "deep":
        file.write_text(f'[{{"id":"{id}","names":' + "[" * 1_000_000)
    path = host.make(f"{ANNS}/libpod-{id}.scope")
    tool = watch(host, "--per-service", "--cgroup", host.top)
    host.run_in(path)
    assert [line["service"] for line in json_lines(tool.stop().stdout)] == [id[:12]]


@slow
@any_kernel
def test_a_users_many_cgroups_do_not_keep_the_tool_reading_her_files(host):
    size, count = 8 << 20, 1500
    os.truncate(host.storage("hers", new_id(), store=ANNS_STORE, uid=1500), size)
    for _ in range(count):
        host.make(f"{ANNS}/libpod-{new_id()}.scope")
    host.docker("web", id := new_id())
    host.make(f"docker/{id}")
    tool = watch(host, "--container", "web")
    # A child reads the files that might hang, such as those of a guest's /tmp.
    read = sum(int(Path(f"/proc/{pid}/io").read_text().split()[1])
               for pid in [tool.pid, *children_of(tool.pid)])
    pid = host.run_in(f"docker/{id}")
    assert exits(tool) == {pid}
    assert size < read < size * count / 2


@slow
def test_a_v1_cgroup_is_a_target_by_its_directory_or_its_name(tmp_path):
    mount = cgroup_mounts().get("freezer")
    if not mount:
        if not IN_GUEST:
            pytest.skip("this host has no v1 freezer")
        (mount := tmp_path / "v1").mkdir()
        sh("mount", "-t", "cgroup", "-o", "freezer", "none", mount)
        defer(sh, "umount", mount)
    host = MadeUpHost(tmp_path, mount)
    host.make("in")
    tools = [watch(host, "--cgroup", path) for path in (host.top / "in", f"/{host.top.name}/in")]
    host.run_in("out")
    expected = {host.run_in("in"), host.run_in("in/below")}
    assert [exits(tool) for tool in tools] == [expected, expected]


def obey(process, command):
    """Returns whether the followed workload then has a breakpoint."""
    process.send(command)
    return process.readline().endswith(" 1")


@slow
def test_probes_follow_a_container_to_a_new_one_and_enter_no_other(host, tmp_path):
    program = shutil.copy(workload_path("followed"), tmp_path)

    def launch(name):
        host.docker(name, id := new_id())
        process = spawn(*host.within(f"docker/{id}"), program)
        process.readline()
        return process

    old, bystander = launch("web"), launch("db")
    tool = start("funccount", "-j", "--container", "web", f"{program}:marked", prefix=host.prefix)
    assert obey(old, "call 3")
    old.wait()
    new = launch("web")
    wait_until(lambda: obey(new, "look 0"))
    assert obey(new, "call 40") and not obey(bystander, "call 500")
    assert probe_counts(tool.stop().stdout) == {"marked": 43}


@slow
@any_kernel
def test_a_prometheus_file_says_which_target_it_is_of(host, tmp_path):
    host.docker("web", id := new_id())
    host.make(f"docker/{id}")
    for args in ["--container", "web"], ["-p", os.getpid(), "--children"]:
        run("runqlat", *args, "-o", tmp_path / "a.prom", 0.01, 1, prefix=host.prefix)
    text = (tmp_path / "a.prom").read_text()
    assert 'filter="--container web"' in text and ' --children"' in text


# Its worker forks when told to, and outlives it.
PREFORK = """
import os, sys
if os.fork():
    os.read(int(sys.argv[1]), 1)
    os._exit(0)
print(os.getpid(), flush=True)
for line in sys.stdin:
    if not (pid := os.fork()):
        os._exit(0)
    print(os.waitpid(pid, 0)[0], flush=True)
"""


def prefork(prefix=()):
    reader, writer = os.pipe()
    with open(reader) as end:
        server = spawn(*prefix, sys.executable, "-Sc", PREFORK, reader, pass_fds=[end.fileno()])
    return server, open(writer, "w")


def next_number(server, count):
    return int(wait_until(lambda: server.output().split("\n")[:-1][count:])[0])


@smoke
def test_children_present_and_future_are_traced_until_the_last_has_gone():
    server, masters_life = prefork()
    with masters_life:
        worker = next_number(server, 0)
        tool = start("exitsnoop", "-j", "-p", server.pid, "--children")
        sh("true")
        server.send()
        first = next_number(server, 1)
    wait_until(lambda: f'"pid":{server.pid},' in tool.output())
    server.send()
    second = next_number(server, 2)
    server.wait()
    result = tool.wait()
    assert (pids(result.stdout), result.stderr) == ({server.pid, worker, first, second}, "")


@slow
def test_children_have_the_numbers_of_the_tools_pid_namespace():
    server, masters_life = prefork((need("unshare"), "-pf", "--mount-proc", "--kill-child"))
    with masters_life:
        next_number(server, 0)
        inside = need("nsenter"), "-m", "-p", "-t", child_of(server.pid)
        tool = start("exitsnoop", "-j", "-p", 1, "--children", prefix=inside)
        sh(*inside, "true")
        server.send()
        child = next_number(server, 1)
        os.kill(child_of(tool.pid), signal.SIGINT)
        assert pids(tool.wait().stdout) == {child}


@slow
def test_probes_enter_children_present_and_future_and_no_other(tmp_path):
    program = shutil.copy(workload_path("followed"), tmp_path)
    master, bystander = spawn("sh", "-c", f"{program}; :"), spawn(program)
    master.readline()
    bystander.readline()
    tool = start("funccount", "-j", "-p", master.pid, "--children", f"{program}:marked")
    assert obey(master, "call 7") and not obey(bystander, "call 500")
    obey(master, "tree 1")
    assert probe_counts(tool.stop().stdout) == {"marked": 37}


@slow
@any_kernel
@pytest.mark.parametrize("tool", ["runqlat", "exitsnoop", "profile"])
def test_an_idle_parent_is_told_of_its_children(tool):
    master = spawn("sh", "-c", "head -1; :")
    wait_until(lambda: "wait" in Path(f"/proc/{master.pid}/wchan").read_text())
    errors = start(tool, "-p", master.pid).stop().stderr
    assert errors == f"{tool}: nothing was seen, but -p leaves out the target's children " \
                     "(1 now); add --children\n"


@slow
@any_kernel
@pytest.mark.parametrize("args, words", [
    ("--children", "--children needs -p"),
    ("--unit a --container b", "--container"),
    ("--label env", "KEY=VALUE"),
    ("--label 9a=b", "no digit"),
    ("--label __a=b", "no digit or __"),
    ("--label le=1", "do not use themselves"),
    ("--label a=1 --label a=2", "no other --label"),
    ("--label a=\x1b", "printable"),
])
def test_bad_usage(args, words):
    assert words in fails("biolatency", *args.split(), 1, 1, status=2)

"""Real containers, and our own image beside them."""
import pytest

from harness import ARCH, BUILD, ROOT, json_lines, parse_folded, sh, start, wait_until, weight
from harness.hosts import PodmanHost

pytestmark = pytest.mark.host_only


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return PodmanHost(tmp_path_factory.mktemp("podman"))


def run_box(host, name, script):
    host.podman(*host.run_args("-d", "--name", name, "--stop-timeout=0", "box", "sh", "-c", script))


def test_a_container_is_followed_through_a_restart_and_a_replacement(host):
    run_box(host, "web", "(exit 11); echo up; exec sleep 1000")
    run_box(host, "web2", "while :; do (exit 99); sleep 0.05; done")
    wait_until(lambda: host.podman("logs", "web"))
    tool = start("exitsnoop", "-j", "--per-service", "--container", "web", prefix=host.prefix)
    host.podman("restart", "web")
    wait_until(lambda: '"exit_code":11' in tool.output())
    host.podman("rm", "-f", "web")
    run_box(host, "web", "while :; do (exit 12); sleep 0.05; done")
    wait_until(lambda: '"exit_code":12' in tool.output())
    lines = json_lines(host.stop_tool(tool).stdout)
    host.podman("rm", "-f", "web", "web2")
    assert {line["service"] for line in lines} == {"web"}
    assert 99 not in [line.get("exit_code") for line in lines]


def test_our_image_finds_a_container_by_name_and_names_its_stacks(host, tmp_path):
    archive = tmp_path / "image.tar"
    sh("sh", ROOT / "mk/image.sh", BUILD / "static/tracewell", "1.2", ARCH, archive)
    assert "localhost/tracewell:1.2" in host.podman("load", "-i", archive)
    run_box(host, "shop", "while :; do sleep 0.01; done")
    stacks = parse_folded(host.podman(*host.run_args(
        "--rm", "--privileged", "--pid=host", "--uts=host", "--cgroupns=private", "tracewell:1.2",
        "offcputime", "-f", "--container", "shop", 0.3)))
    host.podman("rm", "-f", "shop")
    assert weight(stacks, "do_nanosleep")
    assert {stack.frames[0] for stack in stacks} <= {"sh", "sleep", "exe"}

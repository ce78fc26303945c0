"""Hosts with containers: one made of cgroups and a runtime's files, and one where podman runs."""
import json
import os
import secrets
import signal
import tarfile
import tempfile
from pathlib import Path

import pytest

from .cleanup import defer
from .machine import need
from .process import sh, spawn, wait_until
from .procfs import child_of


def new_id():
    return secrets.token_hex(32)


def cgroup_mounts():
    """By each of a v1 mount's options, such as "name=systemd"; v2's is under ""."""
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return {option: Path(fields[1]) for fields in mounts if fields[2].startswith("cgroup")
            for option in (fields[3].split(",") if fields[2] == "cgroup" else [""])}


def remove_cgroups(top):
    def is_gone():
        for folder, _, _ in os.walk(top, topdown=False):
            try:
                os.rmdir(folder)
            except OSError:  # a process is still on its way out
                pass
        return not top.exists()
    wait_until(is_gone)


class MadeUpHost:
    """A tool under `prefix` sees `files` as /run, /var and /etc/passwd."""

    def __init__(self, files, mount=None):
        mounts = cgroup_mounts()
        mount = mount or mounts.get("name=systemd") or mounts.get("")
        if not mount:
            pytest.skip("no cgroup tree is mounted")
        self.top = Path(tempfile.mkdtemp(prefix="tracewell-", dir=mount))
        defer(remove_cgroups, self.top)
        self.files = files
        self.write("etc/passwd", "ann:x:1500:1500::/var/home/ann:/bin/sh\n")
        for folder in "run", "var":
            (files / folder).mkdir(exist_ok=True)
        self.prefix = (need("unshare"), "-m", "sh", "-ec", "for path in run var etc/passwd; do "
                       f'mount -n --rbind {files}/$path /$path; done; exec "$@"', "sh")

    def write(self, path, contents, uid=0):
        file = self.files / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(contents if isinstance(contents, str) else json.dumps(contents))
        os.chown(file, uid, uid)
        return file

    def make(self, path):
        (self.top / path).mkdir(parents=True, exist_ok=True)
        return path

    def remove(self, path):
        remove_cgroups(self.top / path)

    def within(self, path):
        """A prefix under which a program runs in that cgroup, which is made if need be."""
        return "sh", "-ec", 'echo 0 >"$0"; exec "$@"', self.top / self.make(path) / "cgroup.procs"

    def run_in(self, path):
        """A process lives and ends there. Returns its PID."""
        return int(sh(*self.within(path), "sh", "-c", "echo $$").stdout)

    def docker(self, name, id, store="var/lib/docker"):
        return self.write(f"{store}/containers/{id}/config.v2.json", {
            "ID": id, "Config": {"Env": ["PASSWORD=hunter2"], "Labels": {"Name": "/decoy"}},
            "Name": "/" + name})

    def storage(self, name, id, file="containers.json", store="var/lib/containers/storage", uid=0):
        path = f"{store}/overlay-containers/{file}"
        others = json.loads((self.files / path).read_text()) if (self.files / path).exists() else [
            {"id": new_id(), "names": ["decoy"], "layer": id}]
        return self.write(path, [*others, {"id": id, "names": [name], "metadata": "{}"}], uid)

    def containerd(self, name, id, state="run/containerd"):
        keys = "sandbox-namespace", "sandbox-name", "container-name"
        return self.write(f"{state}/io.containerd.runtime.v2.task/k8s.io/{id}/config.json", {
            "process": {"env": ["PASSWORD=hunter2"], "rlimits": [{"hard": 2**64 - 1}]},
            "annotations": {f"io.kubernetes.cri.{key}": part
                            for key, part in zip(keys, name.split("/"))}})


class PodmanHost:
    """PID and mount namespaces with a podman store of their own, and an image called box."""

    def __init__(self, folder):
        for program in "podman", "runc", "busybox":
            need(program)
        self.parent = f"/tracewell-{secrets.token_hex(4)}"
        for mount in set(cgroup_mounts().values()):
            defer(remove_cgroups, mount / self.parent[1:])
        init = spawn(need("unshare"), "-mpf", "--mount-proc", "--kill-child", "sh", "-ec",
                     "for path in /run /var/lib /dev/shm; do mount -nt tmpfs none $path; done; "
                     "echo ready; read -r end")
        init.readline()
        self.prefix = (need("nsenter"), "-m", "-p", "-t", child_of(init.pid))
        self.command = (*self.prefix, "podman", "--cgroup-manager=cgroupfs", "--runtime=runc",
                        "--storage-driver=vfs", "--events-backend=none")
        with tarfile.open(folder / "box.tar", "w", dereference=True) as image:
            image.add(need("busybox"), "bin/sh")
        self.podman("import", folder / "box.tar", "box")

    def podman(self, *args):
        return sh(*self.command, *args).stdout

    def run_args(self, *args):
        return ("run", "--pull=never", "--network=none", f"--cgroup-parent={self.parent}",
                "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024", *args)

    @staticmethod
    def stop_tool(tool):
        """nsenter passes no signal on."""
        os.kill(child_of(tool.pid), signal.SIGINT)
        return tool.wait()

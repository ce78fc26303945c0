"""Block devices that only the test uses."""
import collections
import ctypes
import fcntl
import struct
import tempfile
from pathlib import Path

import pytest

from .cleanup import defer
from .machine import need
from .process import sh, wait_until

DiskStat = collections.namedtuple("DiskStat", "reads writes flushes")
BLKPG, BLKPG_ADD_PARTITION = 0x1269, 1


class Disk:
    def __init__(self, path):
        self.path = Path(path)
        self.name = self.path.name
        self.sysfs = Path("/sys/class/block", self.name)

    def stat(self):
        """Completed requests, by the kernel's own count."""
        fields = [int(field) for field in (self.sysfs / "stat").read_text().split()]
        return DiskStat(reads=fields[0], writes=fields[4], flushes=fields[15])

    def configure(self, setting, value):
        """Changes a queue setting until the test ends."""
        file = self.sysfs / "queue" / setting
        before = file.read_text()
        defer(file.write_text, before.partition("[")[2].partition("]")[0] or before)
        file.write_text(str(value))

    def add_partition(self, number, start, size):
        """In bytes. Debian 13 has no addpart."""
        partition = ctypes.create_string_buffer(struct.pack("qqi132x", start, size, number))
        with self.path.open() as device:
            fcntl.ioctl(device, BLKPG, struct.pack("iiiP", BLKPG_ADD_PARTITION, 0, len(partition),
                                                   ctypes.addressof(partition)))


def loop_disk(megabytes=16, folder=None):
    """A loop device over a sparse file. It has a write cache, and may be given partitions."""
    with tempfile.NamedTemporaryFile(dir=folder) as backing:
        backing.truncate(megabytes << 20)
        result = sh(need("losetup"), "--find", "--show", "--partscan", backing.name, status=None)
    if result.returncode:
        pytest.skip(f"no loop device: {result.stderr.strip()}")
    disk = Disk(result.stdout.strip())
    defer(sh, need("losetup"), "--detach", disk.path)
    if Path("/run/udev/control").exists():  # udev reads every new disk
        sh("udevadm", "settle")
    return disk


def slow_disk():
    """It takes two requests at a time, and 10 ms for each."""
    sh("modprobe", "null_blk", "nr_devices=1", "queue_mode=2", "irqmode=2",
       "completion_nsec=10000000", "hw_queue_depth=2")
    return Disk("/dev/nullb0")


def scsi_disk():
    """It cannot read sector 0x1234."""
    if not [*Path("/run/vmrun/lib/modules").rglob("scsi_debug.ko*")]:
        pytest.skip("this kernel has no scsi_debug")
    sh("modprobe", "sd_mod")
    sh("modprobe", "scsi_debug", "opts=2", "delay=0")
    driver = Path("/sys/bus/pseudo/drivers/scsi_debug")
    disk = Disk(Path("/dev", wait_until(lambda: [*driver.glob("adapter0/*/*/*/block/*")])[0].name))
    wait_until(disk.path.exists)
    return disk


def multipath_disk():
    """The guest's NVMe namespace, and its two paths."""
    sh("modprobe", "nvme")
    block = Path("/sys/class/block")
    wait_until(lambda: [*Path("/dev").glob("nvme?n1")] and len([*block.glob("nvme?c?n1/mq")]) == 2)
    return Disk(*Path("/dev").glob("nvme?n1")), [Disk(path) for path in block.glob("nvme?c?n1")]


def mapped_disk(table):
    """A device-mapper disk."""
    sh("modprobe", "dm-delay")
    dmsetup = need("dmsetup"), "--noudevsync"
    sh(*dmsetup, "create", "top", "--table", table)
    defer(sh, *dmsetup, "remove", "top")
    return Disk("/dev/" + sh(*dmsetup, "info", "-c", "--noheadings", "-o", "blkdevname",
                             "top").stdout.strip())

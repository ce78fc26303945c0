/* Block devices, from sysfs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum blockdev_kind {
	BLOCKDEV_REQUESTS,
	BLOCKDEV_NVME_PATH,	 /* has requests, and no number */
	BLOCKDEV_NVME_NAMESPACE, /* with native multipath: its paths have the requests */
	BLOCKDEV_BIOS,		 /* dm, md, zram and others that take bios and make no requests */
	BLOCKDEV_HANDS_ON_BIOS,	 /* the same, but a bio can end as another disk's */
};

/* For a partition, the first three are of the disk that it is on. */
struct blockdev {
	enum blockdev_kind kind;
	dev_t disk;
	char name[32];
	uint64_t first_sector, sector_count; /* zeroes for a whole disk */
};

/*
 * Takes a name such as sda or sda1, or the path of a device node or of a link to one.
 * Returns 0, -ENODEV or -ENOTBLK.
 */
int blockdev__find(const char *name, struct blockdev *ret_device);

/* Whether a disk is that other one, or an NVMe path to it. */
bool blockdev__serves(const char *name, const char *other);

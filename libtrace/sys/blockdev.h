/* Block devices, from sysfs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct blockdev {
	dev_t disk;			     /* for a partition, the disk that it is on */
	uint64_t first_sector, sector_count; /* zeroes for a whole disk */
	bool has_requests; /* false for dm, md and others that take bios and queue no requests */
};

/*
 * Takes a name such as sda or sda1, or the path of a device node or of a link to one.
 * Returns 0, -ENODEV or -ENOTBLK.
 */
int blockdev__find(const char *name, struct blockdev *ret_device);

/* The disks and partitions with requests under a disk, such as "sda2, sdb". The caller frees it. */
char *blockdev__list_beneath(dev_t disk);

#include "libtrace/block/blockdev.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/base/text.h"

#define VALUE_SIZE 32

static bool read_value(const char *directory, const char *name, char value[static VALUE_SIZE])
{
	OWNED_MEM char *path = mem__printf("%s/%s", directory, name);
	OWNED_FILE FILE *file = fopen(path, "re");

	if (!file || !fgets(value, VALUE_SIZE, file))
		return false;
	value[strcspn(value, "\n")] = '\0';
	return true;
}

static bool read_number(const char *directory, const char *name, uint64_t *ret_number)
{
	char value[VALUE_SIZE];

	return read_value(directory, name, value) && parse__u64(value, ret_number) == 0;
}

static bool read_device_number(const char *directory, dev_t *ret_device)
{
	char value[VALUE_SIZE], *minor_text = value;
	uint64_t major, minor;

	if (!read_value(directory, "dev", value) || parse__u64(strsep(&minor_text, ":"), &major) ||
	    !minor_text || parse__u64(minor_text, &minor))
		return false;
	*ret_device = makedev(major, minor);
	return true;
}

/* A partition's directory is inside its disk's. The caller frees the result. */
static char *disk_directory(const char *directory, struct blockdev *device)
{
	bool is_partition = read_number(directory, "start", &device->first_sector) &&
			    read_number(directory, "size", &device->sector_count);

	return mem__printf("%s%s", directory, is_partition ? "/.." : "");
}

static bool has_requests(const char *directory)
{
	OWNED_MEM char *queues = mem__printf("%s/mq", directory);

	return access(queues, F_OK) == 0;
}

static enum blockdev_kind kind_of(const char *directory, const char *name)
{
	char level[VALUE_SIZE];

	if (has_requests(directory))
		return fnmatch("nvme[0-9]*c[0-9]*n[0-9]*", name, 0) ? BLOCKDEV_REQUESTS
								    : BLOCKDEV_NVME_PATH;
	if (fnmatch("nvme[0-9]*n[0-9]*", name, 0) == 0)
		return BLOCKDEV_NVME_NAMESPACE;
	if (read_value(directory, "md/level", level) &&
	    (strcmp(level, "raid0") == 0 || strcmp(level, "linear") == 0))
		return BLOCKDEV_HANDS_ON_BIOS;
	return BLOCKDEV_BIOS;
}

static char *directory_of(dev_t device)
{
	return mem__printf("/sys/dev/block/%u:%u", major(device), minor(device));
}

int blockdev__find(const char *name, struct blockdev *ret_device)
{
	bool is_path = strchr(name, '/');
	OWNED_MEM char *directory = NULL;
	struct stat node;

	if (is_path && stat(name, &node) == 0) {
		if (!S_ISBLK(node.st_mode))
			return -ENOTBLK;
		directory = directory_of(node.st_rdev);
	} else {
		/* A container may lack the node, and sysfs still knows the name. */
		directory = mem__printf(
			"/sys/class/block/%s",
			name + (text__starts_with(name, "/dev/") ? strlen("/dev/") : 0));
	}

	*ret_device = (struct blockdev){};

	OWNED_MEM char *disk = disk_directory(directory, ret_device);
	OWNED_MEM char *resolved = realpath(disk, NULL);

	if (!resolved)
		return -ENODEV;
	snprintf(ret_device->name, sizeof(ret_device->name), "%s", strrchr(resolved, '/') + 1);
	ret_device->kind = kind_of(disk, ret_device->name);
	if (ret_device->kind == BLOCKDEV_NVME_PATH)
		return 0;
	return read_device_number(disk, &ret_device->disk) ? 0 : -ENODEV;
}

bool blockdev__serves(const char *name, const char *other)
{
	char subsystem[16], number[16];

	if (sscanf(name, "nvme%15[0-9]c%*[0-9]n%15[0-9]", subsystem, number) == 2) {
		OWNED_MEM char *whole = mem__printf("nvme%sn%s", subsystem, number);

		if (strcmp(whole, other) == 0)
			return true;
	}
	return strcmp(name, other) == 0;
}

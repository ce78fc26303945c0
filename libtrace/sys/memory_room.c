#include "libtrace/sys/memory_room.h"

#include <fcntl.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"

#define TEXT_BYTES 8192
/* v1 writes "no limit" as a number near 2^63. */
#define NO_LIMIT (1LL << 60)
/* Mapped pages up to this much are taken for running code, which would be read again at once. */
#define CODE_BYTES (64LL << 20)
/* A host that is swapping is worth a look, and can lend enough for that. */
#define MAX_SWAP_BYTES (64LL << 20)

struct dialect {
	const char *limits[2], *usages[2];
	const char *active, *inactive, *dirty, *writeback, *mapped; /* in memory.stat */
};

static const struct dialect v1 = {
	.limits = { "memory.limit_in_bytes", "memory.memsw.limit_in_bytes" },
	.usages = { "memory.usage_in_bytes", "memory.memsw.usage_in_bytes" },
	.active = "total_active_file",
	.inactive = "total_inactive_file",
	.dirty = "total_dirty",
	.writeback = "total_writeback",
	.mapped = "total_mapped_file",
};

/* Past memory.high, the kernel stalls everyone in the cgroup. */
static const struct dialect v2 = {
	.limits = { "memory.max", "memory.high" },
	.usages = { "memory.current", "memory.current" },
	.active = "active_file",
	.inactive = "inactive_file",
	.dirty = "file_dirty",
	.writeback = "file_writeback",
	.mapped = "file_mapped",
};

static bool lists(const char *list, const char *word)
{
	for (size_t length; *list; list += length + !!list[length]) {
		length = strcspn(list, ",\n");
		if (length == strlen(word) && strncmp(list, word, length) == 0)
			return true;
	}
	return false;
}

static FILE *open_own(const char *proc, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/self/%s", proc, name);
	return fopen(path, "re");
}

/* Returns whether the memory controller is in a v1 tree. */
static bool read_own_cgroup(const char *proc, char path[static PATH_MAX])
{
	OWNED_FILE FILE *file = open_own(proc, "cgroup");
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;

	while (file && getline(&line, &capacity, file) > 0) {
		char *rest = line;

		strsep(&rest, ":");

		const char *controllers = strsep(&rest, ":");

		if (!rest || (controllers[0] && !lists(controllers, "memory")))
			continue;
		snprintf(path, PATH_MAX, "%s", strsep(&rest, "\n"));
		if (controllers[0])
			return true;
	}
	return false;
}

/* mountinfo writes a space or a backslash in octal. */
static char *unescape(char *text)
{
	char *out = text;

	for (const char *in = text; *in; out++) {
		bool is_octal = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;

		*out = (char)(is_octal ? (in[1] & 7) << 6 | (in[2] & 7) << 3 | (in[3] & 7) : *in);
		in += is_octal ? 4 : 1;
	}
	*out = '\0';
	return text;
}

/* "36 35 0:30 /ROOT /MOUNT rw shared:1 - cgroup none rw,memory". A container sees only a branch. */
static bool try_mount(struct memory_limits *limits, char *line, const char *own)
{
	const char *type = strstr(line, limits->is_v1 ? " - cgroup " : " - cgroup2 ");
	char *fields[5];

	if (!type || (limits->is_v1 && !lists(strrchr(type, ' ') + 1, "memory")))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strsep(&line, " ");
	if (!line)
		return false;

	const char *root = unescape(fields[3]), *mount = unescape(fields[4]);
	size_t skipped = strcmp(root, "/") == 0 ? 0 : strlen(root);

	if (strncmp(own, root, skipped) != 0 || (own[skipped] && own[skipped] != '/') ||
	    strncmp(own + skipped, "/..", 3) == 0)
		return false;
	limits->mount_length = strlen(mount);
	return snprintf(limits->cgroup, PATH_MAX, "%s%s", mount,
			strcmp(own, "/") == 0 ? "" : own + skipped) < PATH_MAX &&
	       access(limits->cgroup, F_OK) == 0;
}

void memory_limits__find(struct memory_limits *limits, const char *proc)
{
	char own[PATH_MAX] = "";

	limits->is_v1 = read_own_cgroup(proc, own);
	snprintf(limits->meminfo, sizeof(limits->meminfo), "%s/meminfo", proc);

	OWNED_FILE FILE *mounts = own[0] ? open_own(proc, "mountinfo") : NULL;
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;

	while (mounts && getline(&line, &capacity, mounts) > 0) {
		if (try_mount(limits, line, own))
			return;
	}
	limits->cgroup[0] = '\0';
}

/* Empty if the file cannot be read. */
static void read_text(const char *path, char text[static TEXT_BYTES])
{
	OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, text, TEXT_BYTES - 1);

	text[MAX(size, 0)] = '\0';
}

/* The number after a name at the start of a line. */
static int64_t number_in(const char *text, const char *name, int64_t otherwise)
{
	size_t length = strlen(name);

	for (const char *at = text; (at = strstr(at, name)); at += length) {
		if ((at == text || at[-1] == '\n') && at[length] == ' ')
			return MIN(strtoull(at + length, NULL, 10), (uint64_t)NO_LIMIT);
	}
	return otherwise;
}

/* One of the cgroups from the process's own up. Its path is the first `length` bytes of that. */
struct level {
	const struct memory_limits *limits;
	size_t length;
};

static struct level parent_of(struct level level)
{
	const char *path = level.limits->cgroup, *slash = memrchr(path, '/', level.length);

	level.length = slash && level.length > level.limits->mount_length ? slash - path : 0;
	return level;
}

static struct level own_level(const struct memory_limits *limits)
{
	return (struct level){ limits, strlen(limits->cgroup) };
}

static void read_file(struct level level, const char *name, char text[static TEXT_BYTES])
{
	char path[PATH_MAX + NAME_MAX];

	snprintf(path, sizeof(path), "%.*s/%s", (int)level.length, level.limits->cgroup, name);
	read_text(path, text);
}

static int64_t read_number(struct level level, const char *name, int64_t otherwise)
{
	char text[TEXT_BYTES], *end;

	read_file(level, name, text);

	uint64_t number = strtoull(text, &end, 10);

	return end == text ? otherwise : (int64_t)MIN(number, (uint64_t)NO_LIMIT);
}

/*
 * A cgroup that reads or writes files is always at its limit, and yet has room. Dirty pages must be
 * written first, so half of them count: under v1, nothing keeps them from filling the cgroup.
 */
static int64_t droppable_bytes(const struct dialect *names, const char *stat)
{
	int64_t dirty = number_in(stat, names->dirty, 0) + number_in(stat, names->writeback, 0);
	int64_t cache =
		number_in(stat, names->active, 0) + number_in(stat, names->inactive, 0) - dirty / 2;
	int64_t in_use = MIN(number_in(stat, names->mapped, 0), MAX(CODE_BYTES, cache / 2));

	return MAX(cache - in_use, 0) + number_in(stat, "slab_reclaimable", 0) / 2;
}

static int64_t tighten(int64_t room, int64_t limit, struct level level, const char *usage_file)
{
	int64_t left = limit < NO_LIMIT ? limit - read_number(level, usage_file, 0) : INT64_MAX;

	return MIN(room, left);
}

static int64_t room_at(struct level level, int64_t enough)
{
	const struct dialect *names = level.limits->is_v1 ? &v1 : &v2;
	int64_t room = INT64_MAX;
	char stat[TEXT_BYTES];

	for (size_t i = 0; i < ARRAY_SIZE(names->limits); i++) {
		int64_t limit = read_number(level, names->limits[i], NO_LIMIT);

		room = tighten(room, limit, level, names->usages[i]);
	}

	/* v1 tells of a limit above a container's sight, though not of what others use of it. */
	bool may_have_unseen = level.limits->is_v1 && !parent_of(level).length &&
			       read_number(level, "cgroup.sane_behavior", -1) < 0;

	if (room > enough && !may_have_unseen)
		return room;
	read_file(level, "memory.stat", stat);

	int64_t inherited = number_in(stat, "hierarchical_memory_limit", NO_LIMIT);

	room = tighten(room, inherited, level, names->usages[0]);
	return room == INT64_MAX ? room : room + droppable_bytes(names, stat);
}

static int64_t room_on_host(const struct memory_limits *limits)
{
	char text[TEXT_BYTES];

	read_text(limits->meminfo, text);

	int64_t available_kb = number_in(text, "MemAvailable:", NO_LIMIT);

	if (available_kb >= NO_LIMIT >> 10)
		return INT64_MAX;
	return (available_kb + MIN(number_in(text, "SwapFree:", 0), MAX_SWAP_BYTES >> 10)) * 1024;
}

struct memory_room memory_limits__room(const struct memory_limits *limits, int64_t enough)
{
	struct memory_room least = { room_on_host(limits), 0 };

	for (struct level level = own_level(limits); level.length; level = parent_of(level)) {
		/* Before Linux 5.11, a v1 cgroup need not count its children. */
		if (limits->is_v1 && limits->cgroup[level.length] &&
		    !read_number(level, "memory.use_hierarchy", 1))
			break;

		int64_t bytes = room_at(level, MIN(enough, least.bytes));

		if (bytes < least.bytes)
			least = (struct memory_room){ bytes, level.length };
	}
	return least;
}

bool memory_limits__kill_as_group(const struct memory_limits *limits)
{
	for (struct level level = own_level(limits); level.length; level = parent_of(level)) {
		if (!limits->is_v1 && read_number(level, "memory.oom.group", 0))
			return true;
	}
	return false;
}

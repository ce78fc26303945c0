#include "libtrace/sym/perf_map.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/pool.h"
#include "libtrace/base/text.h"
#include "libtrace/sym/perf_map_index.h"
#include "libtrace/sys/procinfo.h"
#include "libtrace/sys/rootfs.h"

/* Each holds two descriptors. Past this, the one that was used longest ago is let go. */
#define MAX_PROCESSES 256
/* File times and start times are both coarse. */
#define CLOCK_SLACK_NS NSEC_PER_SEC

enum verdict {
	VERDICT_ABSENT,
	VERDICT_ABSENT_NODE,
	VERDICT_ABSENT_JAVA,
	VERDICT_DENIED,
	VERDICT_UNSAFE,
	VERDICT_STALE,
	VERDICT_OPEN,
	VERDICT_COUNT,
};

static const char *const advice[VERDICT_COUNT] = {
	[VERDICT_ABSENT] =
		"have its runtime write /tmp/perf-PID.map (.NET: DOTNET_PerfMapEnabled=1, "
		"Erlang: +JPperf true, Ruby: --yjit-perf)",
	[VERDICT_ABSENT_NODE] =
		"start node with --perf-basic-prof --interpreted-frames-native-stack",
	[VERDICT_ABSENT_JAVA] = "run `jcmd PID Compiler.perfmap` during the trace",
	[VERDICT_DENIED] = "its perf map cannot be opened: CAP_SYS_PTRACE would reach other users' "
			   "and containers' files, and CAP_DAC_READ_SEARCH private ones",
	[VERDICT_UNSAFE] = "its perf map was refused: it must be a regular file with one link, "
			   "owned by the process's user",
	[VERDICT_STALE] =
		"its perf map was left by an earlier process: have the runtime write it anew",
	[VERDICT_OPEN] = "its perf map does not list that code",
};

struct perf_map {
	uint64_t used_at;
	struct procinfo info;
	uint64_t started_wall_ns;
	int directory;
	enum verdict verdict, verdict_if_absent;
	struct perf_map_index *index;
	uint64_t inode;
};

struct process_key {
	uint64_t tgid, generation;
};

struct perf_maps {
	struct table by_process;
	uint64_t uses;
	struct pool strings;
	/* They look alike, but tell perf_maps__advice() why a frame has no name. */
	struct frame_module modules[VERDICT_COUNT];
};

struct perf_maps *perf_maps__new(void)
{
	struct perf_maps *maps = MEM_NEW(struct perf_maps);

	maps->by_process = TABLE_OF(struct process_key, struct perf_map);
	for (int i = 0; i < VERDICT_COUNT; i++)
		maps->modules[i] = (struct frame_module){ .name = "[jit]", .path = "[jit]" };
	return maps;
}

static void release(struct perf_map *map)
{
	perf_map_index__free(map->index);
	owned__close(&map->directory);
}

void perf_maps__free(struct perf_maps *maps)
{
	if (!maps)
		return;
	TABLE_FOR_EACH(&maps->by_process, i)
		release(table__value(&maps->by_process, i));
	table__done(&maps->by_process);
	pool__done(&maps->strings);
	free(maps);
}

static enum verdict guess_runtime(uint32_t tid)
{
	OWNED_MEM char *link = mem__printf("/proc/%u/exe", tid);
	char path[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) < 0)
		return VERDICT_ABSENT;

	const char *program = basename(path);
	if (text__starts_with(program, "node"))
		return VERDICT_ABSENT_NODE;
	return text__starts_with(program, "java") ? VERDICT_ABSENT_JAVA : VERDICT_ABSENT;
}

static struct perf_map attach(const struct jit_process *process)
{
	struct perf_map map = { .directory = -1 };

	if (procinfo__read(process->tgid, &map.info))
		return map;
	map.started_wall_ns = clock__wall_ns() - clock__read_ns(CLOCK_BOOTTIME) + map.info.start_ns;
	map.verdict = map.verdict_if_absent = guess_runtime(process->tgid);

	/* A main thread that has exited has no root. */
	OWNED_FD int root = rootfs__of(process->tgid);
	if (root == -ENOENT && process->tid)
		root = rootfs__of(process->tid);
	if (root == -EACCES || root == -EPERM)
		map.verdict = map.verdict_if_absent = VERDICT_DENIED;

	if (root >= 0)
		map.directory = rootfs__find(root, "/tmp", O_DIRECTORY);
	else if (!map.info.is_nested)
		map.directory = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return map;
}

/* Anyone can write to /tmp. Its owner is root as the process knows it, which it may have been. */
static bool is_trusted(const struct perf_map *map, const struct stat *file)
{
	struct stat directory;

	return S_ISREG(file->st_mode) && file->st_nlink <= 1 &&
	       (file->st_uid == map->info.real_uid || file->st_uid == map->info.effective_uid ||
		(fstat(map->directory, &directory) == 0 && file->st_uid == directory.st_uid));
}

static enum verdict open_map(struct perf_map *map, const char *name)
{
	OWNED_FD int path_fd = openat(map->directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (path_fd < 0 || fstat(path_fd, &status))
		return map->verdict_if_absent;
	if (map->index && status.st_ino == map->inode)
		return VERDICT_OPEN;
	if (!is_trusted(map, &status))
		return VERDICT_UNSAFE;
	if (clock__to_ns(status.st_mtim) + CLOCK_SLACK_NS < map->started_wall_ns)
		return VERDICT_STALE;

	int fd = rootfs__open_regular(path_fd, &status);
	if (fd < 0)
		return fd == -EACCES ? VERDICT_DENIED : VERDICT_UNSAFE;
	perf_map_index__free(map->index);
	map->index = perf_map_index__new(fd);
	map->inode = status.st_ino;
	return VERDICT_OPEN;
}

/* The map may appear late, or be replaced. One that is removed stays in use. */
static void look_for_map(struct perf_map *map)
{
	char name[32];

	if (map->directory < 0)
		return;
	snprintf(name, sizeof(name), "perf-%u.map", map->info.own_tgid);
	map->verdict = open_map(map, name);
	if (map->index)
		map->verdict = VERDICT_OPEN;
}

static void make_room(struct perf_maps *maps)
{
	struct perf_map *oldest = NULL;
	struct process_key key;

	TABLE_FOR_EACH(&maps->by_process, i) {
		struct perf_map *map = table__value(&maps->by_process, i);

		if (!oldest || map->used_at < oldest->used_at) {
			oldest = map;
			key = *(const struct process_key *)table__key(&maps->by_process, i);
		}
	}
	if (oldest) {
		release(oldest);
		table__remove(&maps->by_process, &key);
	}
}

static struct perf_map *map_of(struct perf_maps *maps, const struct jit_process *process)
{
	struct process_key key = { process->tgid, process->generation };
	struct perf_map *map = table__find(&maps->by_process, &key);

	if (!map) {
		if (maps->by_process.count == MAX_PROCESSES)
			make_room(maps);
		map = table__insert(&maps->by_process, &key, NULL);
		*map = attach(process);
	}
	map->used_at = ++maps->uses;
	look_for_map(map);
	return map;
}

bool perf_maps__resolve(struct perf_maps *maps, const struct jit_process *process, uint64_t address,
			struct frame *out)
{
	struct perf_map *map = map_of(maps, process);
	struct perf_map_match match;
	bool found = map->index && perf_map_index__find(map->index, address, &match);

	*out = (struct frame){
		.name = found ? pool__string(&maps->strings, match.name) : "[unknown]",
		.module = &maps->modules[map->verdict],
		.kind = found ? FRAME_JIT : FRAME_NATIVE,
		.unnamed = !found,
		.address = address,
		.offset = found ? address - match.start : 0,
	};
	return found;
}

const char *perf_maps__advice(const struct perf_maps *maps, const struct frame_module *module)
{
	for (int i = 0; i < VERDICT_COUNT; i++) {
		if (module == &maps->modules[i])
			return advice[i];
	}
	return NULL;
}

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
#include "libtrace/guard/rootfs.h"

#define PROCESSES_PER_POLL 4
/* A map that is this slow to read is then left alone, so that rewriting it cannot stall a trace. */
#define SLOW_READ_NS (2 * NSEC_PER_MSEC)
#define SLOW_ANSWER_NS (250 * NSEC_PER_MSEC)
#define REST_FACTOR 20
/* File times and start times are both coarse. */
#define CLOCK_SLACK_NS NSEC_PER_SEC

enum verdict {
	VERDICT_ABSENT,
	VERDICT_ABSENT_NODE,
	VERDICT_ABSENT_JAVA,
	VERDICT_GONE,
	VERDICT_DENIED,
	VERDICT_UNSAFE,
	VERDICT_STALE,
	VERDICT_HUNG,
	VERDICT_OPEN,
	VERDICT_COUNT,
};

static const char *const advice[VERDICT_COUNT] = {
	[VERDICT_ABSENT] =
		"have its runtime write /tmp/perf-PID.map (.NET: DOTNET_PerfMapEnabled=1, "
		"Erlang: +JPperf true)",
	[VERDICT_ABSENT_NODE] =
		"Node needs --perf-basic-prof only for regular expressions and WebAssembly, "
		"or in a build that is not supported",
	[VERDICT_ABSENT_JAVA] = "run `jcmd PID Compiler.perfmap` during the trace",
	[VERDICT_GONE] = "its process was gone before its perf map could be opened",
	[VERDICT_DENIED] = "its perf map cannot be opened: CAP_SYS_PTRACE would reach other users' "
			   "and containers' files, and CAP_DAC_READ_SEARCH private ones",
	[VERDICT_UNSAFE] = "its perf map was refused: it must be a regular file with one link, "
			   "owned by the process's user",
	[VERDICT_STALE] =
		"its perf map was left by an earlier process: have the runtime write it anew",
	[VERDICT_HUNG] = "the file system of its perf map did not answer",
	[VERDICT_OPEN] = "its perf map does not list that code",
};

struct perf_map {
	uint64_t number, used_at;
	uint32_t tgid;
	int proc_directory; /* goes empty when the process is reaped */
	struct procinfo info;
	uint64_t started_wall_ns;
	int directory;
	uid_t directory_owner;
	enum verdict verdict, verdict_if_absent;
	struct perf_map_index *index;
	uint64_t inode;
	uint64_t listing; /* of the open file, with a size of 0 */
	uint64_t resting_until_ns;
	bool is_behind;
};

struct perf_maps {
	VEC(struct perf_map) processes;
	uint64_t uses, opened, polls;
	perf_map_publisher *publish;
	const void *publish_context;
	struct pool strings;
	/* They look alike, but tell perf_maps__advice() why a frame has no name. */
	struct frame_module modules[VERDICT_COUNT];
};

struct perf_maps *perf_maps__new(void)
{
	struct perf_maps *maps = MEM_NEW(struct perf_maps);

	for (int i = 0; i < VERDICT_COUNT; i++)
		maps->modules[i] = (struct frame_module){ .name = "[jit]", .path = "[jit]" };
	return maps;
}

void perf_maps__publish_to(struct perf_maps *maps, perf_map_publisher *publish, const void *context)
{
	maps->publish = publish;
	maps->publish_context = context;
}

static void publish(const struct perf_maps *maps, const struct perf_map *map, int fd)
{
	if (maps->publish && map->tgid)
		maps->publish(maps->publish_context, map->tgid, fd, map->listing);
}

static void release(struct perf_map *map)
{
	perf_map_index__free(map->index);
	owned__close(&map->directory);
	owned__close(&map->proc_directory);
}

void perf_maps__free(struct perf_maps *maps)
{
	if (!maps)
		return;
	VEC_FOR_EACH(&maps->processes, map)
		release(map);
	VEC_DONE(&maps->processes);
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

static int open_proc_directory(uint32_t tgid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u", tgid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct perf_map attach(uint32_t tgid, uint32_t tid)
{
	struct perf_map map = { .tgid = tgid,
				.proc_directory = open_proc_directory(tgid),
				.directory = -1 };

	if (procinfo__read(tgid, &map.info)) {
		map.verdict = VERDICT_GONE;
		return map;
	}
	map.started_wall_ns = clock__wall_ns() - clock__read_ns(CLOCK_BOOTTIME) + map.info.start_ns;
	map.verdict = map.verdict_if_absent = guess_runtime(tgid);

	/* A main thread that has exited has no root. */
	OWNED_FD int root = rootfs__of(tgid, NULL);
	if (root == -ENOENT && tid)
		root = rootfs__of(tid, NULL);
	if (root == -EACCES || root == -EPERM)
		map.verdict = map.verdict_if_absent = VERDICT_DENIED;

	struct stat status = {};

	if (root >= 0)
		map.directory = rootfs__find(root, "/tmp", O_DIRECTORY, &status);
	else if (!map.info.is_nested && root != -ETIMEDOUT)
		map.directory = rootfs__follow("/tmp", &status);
	map.directory_owner = status.st_uid;
	if (root == -ETIMEDOUT || map.directory == -ETIMEDOUT)
		map.verdict = VERDICT_HUNG;
	return map;
}

/* Anyone can write to /tmp. Its owner is root as the process knows it, which it may have been. */
static bool is_trusted(const struct perf_map *map, const struct stat *file)
{
	return S_ISREG(file->st_mode) && file->st_nlink <= 1 &&
	       (file->st_uid == map->info.real_uid || file->st_uid == map->info.effective_uid ||
		file->st_uid == map->directory_owner);
}

static enum verdict open_map(struct perf_maps *maps, struct perf_map *map, const char *name)
{
	struct stat status;
	OWNED_FD int path_fd = rootfs__find(map->directory, name, O_NOFOLLOW, &status);

	if (path_fd < 0)
		return path_fd == -ETIMEDOUT ? VERDICT_HUNG : map->verdict_if_absent;
	if (map->index && status.st_ino == map->inode)
		return VERDICT_OPEN;
	if (!is_trusted(map, &status))
		return VERDICT_UNSAFE;
	if (clock__to_ns(status.st_mtim) + CLOCK_SLACK_NS < map->started_wall_ns)
		return VERDICT_STALE;

	struct guarded_file *file = guarded_file__open(path_fd);
	if (!file && errno == ETIMEDOUT)
		return VERDICT_HUNG;
	if (!file)
		return errno == EACCES ? VERDICT_DENIED : VERDICT_UNSAFE;
	map->listing = (maps->opened++ % (UINT64_MAX >> LISTING_SIZE_BITS) + 1)
		       << LISTING_SIZE_BITS;
	publish(maps, map, guarded_file__fd(file));
	perf_map_index__free(map->index);
	map->index = perf_map_index__new(file);
	map->inode = status.st_ino;
	return VERDICT_OPEN;
}

static bool is_alive(const struct perf_map *map)
{
	return faccessat(map->proc_directory, "stat", F_OK, 0) == 0;
}

static bool has_successor(const struct perf_map *map)
{
	if (is_alive(map))
		return false;

	OWNED_FD int current = open_proc_directory(map->tgid);
	return current >= 0;
}

/* The map may appear late, or be replaced. One that is removed stays in use. */
static void refresh(struct perf_maps *maps, struct perf_map *map)
{
	char name[32];

	map->is_behind = false;
	if (map->directory < 0 || map->verdict == VERDICT_HUNG)
		return;
	snprintf(name, sizeof(name), "perf-%u.map", map->info.own_tgid);
	map->verdict = open_map(maps, map, name);
	if (map->index && map->verdict != VERDICT_HUNG) {
		perf_map_index__update(map->index);
		map->verdict = perf_map_index__hangs(map->index) ? VERDICT_HUNG : VERDICT_OPEN;
	}
}

static void refresh_unless_resting(struct perf_maps *maps, struct perf_map *map)
{
	uint64_t asked_ns = clock__monotonic_ns();
	bool is_first = !map->index;

	map->is_behind = asked_ns < map->resting_until_ns;
	if (map->is_behind)
		return;

	uint64_t before_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	refresh(maps, map);
	if (is_first && map->index)
		return;

	uint64_t spent_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
	uint64_t now_ns = clock__monotonic_ns();
	if (now_ns - asked_ns >= SLOW_ANSWER_NS)
		spent_ns = now_ns - asked_ns;
	if (spent_ns >= SLOW_READ_NS)
		map->resting_until_ns = now_ns + REST_FACTOR * spent_ns;
}

/* The file at that name is the next process's from now on. */
static void retire(struct perf_maps *maps, struct perf_map *map)
{
	publish(maps, map, -1);
	owned__close(&map->directory);
	map->tgid = 0;
}

void perf_maps__refresh(struct perf_maps *maps)
{
	VEC_FOR_EACH(&maps->processes, map) {
		if (map->tgid && has_successor(map))
			retire(maps, map);
		refresh(maps, map);
	}
}

void perf_maps__poll(struct perf_maps *maps)
{
	for (size_t i = 0, left = PROCESSES_PER_POLL; left && i < maps->processes.count; i++) {
		struct perf_map *map =
			&maps->processes.items[maps->polls++ % maps->processes.count];

		if (is_alive(map)) {
			refresh_unless_resting(maps, map);
			left--;
		}
	}
}

void perf_maps__forget_unneeded(struct perf_maps *maps,
				bool (*is_needed)(void *context, uint64_t process), void *context)
{
	for (size_t i = maps->processes.count; i--;) {
		struct perf_map *map = &maps->processes.items[i];

		if (is_alive(map) || is_needed(context, map->number))
			continue;
		retire(maps, map);
		release(map);
		*map = maps->processes.items[--maps->processes.count];
	}
}

void perf_maps__forget_names(struct perf_maps *maps)
{
	pool__done(&maps->strings);
}

/* Each holds three descriptors. Past the limit, the one that was used longest ago is let go. */
static struct perf_map *free_slot(struct perf_maps *maps)
{
	struct perf_map *oldest = maps->processes.items;

	if (maps->processes.count < (size_t)MIN(1 + sysconf(_SC_OPEN_MAX) / 16, MAX_PERF_MAPS)) {
		VEC_PUSH(&maps->processes, (struct perf_map){});
		return &maps->processes.items[maps->processes.count - 1];
	}
	VEC_FOR_EACH(&maps->processes, map) {
		if (map->used_at < oldest->used_at)
			oldest = map;
	}
	retire(maps, oldest);
	release(oldest);
	return oldest;
}

uint64_t perf_maps__follow(struct perf_maps *maps, uint32_t tgid, uint32_t tid)
{
	struct perf_map *found = NULL;

	VEC_FOR_EACH(&maps->processes, map) {
		if (map->tgid == tgid && has_successor(map))
			retire(maps, map);
		else if (map->tgid == tgid)
			found = map;
	}
	maps->uses++;
	if (!found) {
		found = free_slot(maps);
		*found = attach(tgid, tid);
		found->number = maps->uses;
	}
	found->used_at = maps->uses;
	refresh_unless_resting(maps, found);
	return found->number;
}

void perf_maps__follow_if_present(struct perf_maps *maps, uint32_t tgid)
{
	size_t count = maps->processes.count;

	perf_maps__follow(maps, tgid, 0);
	if (maps->processes.count > count && !maps->processes.items[count].index)
		release(&maps->processes.items[--maps->processes.count]);
}

static const struct perf_map *numbered(const struct perf_maps *maps, uint64_t number)
{
	static const struct perf_map forgotten = { .verdict = VERDICT_GONE };

	VEC_FOR_EACH(&maps->processes, map) {
		if (map->number == number)
			return map;
	}
	return &forgotten;
}

/* How much of the file that is open now had been written. */
static uint64_t listed_size(const struct perf_map *map, uint64_t listing)
{
	if (listing == LISTING_NOW)
		return UINT64_MAX;
	return map->listing && (listing & ~LISTING_SIZE_MASK) == map->listing
		       ? listing & LISTING_SIZE_MASK
		       : 0;
}

bool perf_maps__is_behind(const struct perf_maps *maps, uint64_t process, uint64_t listing)
{
	const struct perf_map *map = numbered(maps, process);

	return map->is_behind && map->index && listing != LISTING_NOW &&
	       listed_size(map, listing) > perf_map_index__seen_size(map->index);
}

bool perf_maps__resolve(struct perf_maps *maps, uint64_t process, uint64_t listing,
			uint64_t address, struct frame *out)
{
	const struct perf_map *map = numbered(maps, process);
	struct perf_map_match match;
	bool found = map->index &&
		     perf_map_index__find(map->index, listed_size(map, listing), address, &match);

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

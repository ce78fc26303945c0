#include "libtrace/target/filter.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/sys/procinfo.h"
#include "libtrace/target/descendants.h"
#include "libtrace/target/named_cgroups.h"

/* The kernel's PROC_PID_INIT_INO. */
#define INITIAL_PIDNS 0xeffffffcU
#define MAX_COMMAND_PROCESSES 32768
#define MAX_LISTINGS 8
#define THREAD_POLL_NS (50 * NSEC_PER_MSEC)

struct target {
	struct filter *filter;
	uint32_t id;
	int exit_fd; /* -1 for a thread, which is polled */
	bool alive;
};

struct filter {
	struct filter_config config;
	struct loop *loop;
	struct target *targets;
	size_t count, alive;
	VEC(int) id_maps;
	const struct id_list *tgids;
	unsigned int empty_polls; /* in a row, for descendants */
	struct named_cgroups named;
};

static int on_target_exit(void *context)
{
	struct target *target = context;
	struct filter *filter = target->filter;

	if (target->exit_fd >= 0)
		loop__forget(filter->loop, target->exit_fd);
	target->alive = false;
	filter->alive--;
	/* The number may go to a stranger. */
	VEC_FOR_EACH(&filter->id_maps, map_fd)
		bpf_map_delete_elem(*map_fd, &target->id);
	return 0;
}

static bool thread_exists(uint32_t tid)
{
	return getpgid((pid_t)tid) >= 0 || errno != ESRCH;
}

static bool thread_is_alive(uint32_t tid)
{
	struct procinfo info;

	return thread_exists(tid) && (procinfo__read(tid, &info) || !info.has_exited);
}

static int poll_threads(void *context)
{
	struct filter *filter = context;

	for (struct target *target = filter->targets; target < filter->targets + filter->count;
	     target++) {
		if (target->alive && !thread_is_alive(target->id))
			on_target_exit(target);
	}
	return 0;
}

static bool process_is_alive(uint32_t tgid)
{
	OWNED_FD int exit_fd = (int)syscall(SYS_pidfd_open, tgid, 0);

	return exit_fd >= 0 && poll(&(struct pollfd){ .fd = exit_fd, .events = POLLIN }, 1, 0) <= 0;
}

/* They may outlive the processes that were named, as a daemon does its starter. */
static int poll_descendants(void *context)
{
	struct filter *filter = context;
	uint32_t tgid, *before = NULL;

	if (filter->alive)
		return 0;
	filter->empty_polls++;
	for (size_t i = 0;
	     filter->empty_polls && filter->id_maps.count && i < MAX_COMMAND_PROCESSES &&
	     !bpf_map_get_next_key(filter->id_maps.items[0], before, &tgid);
	     i++) {
		before = &tgid;
		if (process_is_alive(tgid))
			filter->empty_polls = 0;
	}
	return 0;
}

static int watch_process(struct target *target)
{
	uint32_t id = target->id;

	target->exit_fd = (int)syscall(SYS_pidfd_open, id, 0);
	if (target->exit_fd < 0 && (errno == EINVAL || errno == ENOENT) && thread_exists(id))
		return log_error(-ESRCH, "%u is a thread, not a process; use --tid %u", id, id);
	if (target->exit_fd < 0 && !thread_exists(id))
		return log_error(-ESRCH, "no process has PID %u; check it with ps", id);
	if (target->exit_fd < 0)
		return log_errno(-errno, "cannot watch process %u", id);
	if (poll(&(struct pollfd){ .fd = target->exit_fd, .events = POLLIN }, 1, 0) > 0)
		return log_error(-ESRCH, "process %u has already exited; check it with ps", id);
	loop__watch(target->filter->loop, target->exit_fd, POLLIN, on_target_exit, target);
	return 0;
}

static int add_targets(struct filter *filter, const uint32_t *ids, size_t count,
		       enum filter_ids kind)
{
	filter->config.ids = kind;
	filter->targets = mem__alloc(count, sizeof(*filter->targets));
	for (size_t i = 0; i < count; i++) {
		struct target *target = &filter->targets[filter->count++];
		int err = 0;

		*target = (struct target){ filter, ids[i], .exit_fd = -1, .alive = true };
		if (kind != FILTER_IDS_TID)
			err = watch_process(target);
		else if (!thread_is_alive(ids[i]))
			err = log_error(-ESRCH, "no thread has TID %u; check it with ps -eL",
					ids[i]);
		if (err)
			return err;
	}
	filter->alive = count;
	if (filter->config.has_children)
		loop__every(filter->loop, THREAD_POLL_NS, poll_descendants, filter);
	else if (count == 1 && kind != FILTER_IDS_COMMAND)
		filter->config.only_id = ids[0];
	if (kind == FILTER_IDS_TID)
		loop__every(filter->loop, THREAD_POLL_NS, poll_threads, filter);
	return 0;
}

static int set_cgroup(struct filter_config *config, const char *path)
{
	uint64_t id;
	int err = cgroup__id(path, &config->cgroup_hierarchy, &id);

	if (err == -EMEDIUMTYPE)
		return log_error(
			err, "%s is not a cgroup's directory; give one under /sys/fs/cgroup", path);
	if (err)
		return log_errno(err, "cannot open cgroup %s", path);
	config->cgroup_id = id;
	return 0;
}

static void set_comm(struct filter_config *config, const char *name)
{
	/* The kernel cuts names, so a long one matches by its start. */
	size_t length = strnlen(name, COMM_SIZE - 1);

	memcpy(config->comm, name, length);
	memset(config->comm_mask, 0xff, length + 1);
}

bool filter__needs_services(const struct target_options *options)
{
	return options->container || options->pod || options->unit;
}

int filter__new(const struct target_options *options, uint32_t command_tgid, struct loop *loop,
		struct services *services, struct filter **ret_filter)
{
	struct filter *filter = *ret_filter = MEM_NEW(struct filter);
	struct stat pidns;

	if (stat("/proc/self/ns/pid", &pidns) == 0 && pidns.st_ino != INITIAL_PIDNS)
		filter->config.pidns = pidns.st_ino;
	else if (access("/proc/self", F_OK))
		return log_error(-ENOENT, "/proc does not show this process; mount a fresh /proc");
	filter->loop = loop;
	filter->config.own_tgid = getpid();
	filter->config.command_tgid = command_tgid;
	filter->config.kind = options->kind;
	filter->config.include_idle = options->include_idle;
	filter->config.has_children = options->children && options->tgids.ids.count;
	filter->config.has_cgroup_set = filter__needs_services(options);
	filter->tgids = &options->tgids;
	if (options->comm)
		set_comm(&filter->config, options->comm);

	int err = options->cgroup ? set_cgroup(&filter->config, options->cgroup) : 0;

	if (filter->config.has_cgroup_set)
		err = named_cgroups__start(&filter->named, options, services, loop);
	if (err)
		return err;
	if (command_tgid)
		return add_targets(filter, &command_tgid, 1, FILTER_IDS_COMMAND);
	if (options->tgids.ids.count)
		return add_targets(filter, options->tgids.ids.items, options->tgids.ids.count,
				   FILTER_IDS_TGID);
	if (options->tids.ids.count)
		return add_targets(filter, options->tids.ids.items, options->tids.ids.count,
				   FILTER_IDS_TID);
	return 0;
}

void filter__free(struct filter *filter)
{
	if (!filter)
		return;
	for (size_t i = 0; i < filter->count; i++)
		owned__close(&filter->targets[i].exit_fd);
	named_cgroups__done(&filter->named);
	free(filter->targets);
	VEC_DONE(&filter->id_maps);
	free(filter);
}

int filter__configure(const struct filter *filter, struct filter_bpf bpf)
{
	bool is_command = filter->config.ids == FILTER_IDS_COMMAND;
	bool follows = is_command || filter->config.has_children;

	*bpf.config = filter->config;
	bpf_map__set_max_entries(bpf.ids, follows ? MAX_COMMAND_PROCESSES : MAX(filter->count, 1));
	bpf_program__set_autoload(bpf.on_exec, is_command);
	bpf_program__set_autoload(bpf.on_fork, follows);
	bpf_program__set_autoload(bpf.on_free, follows);
	if (filter->config.has_cgroup_set &&
	    bpf_map__reuse_fd(bpf.cgroups, cgroup_watch__set_fd(filter->named.services->watch)))
		return log_errno(-errno, "cannot store the targets");
	return 0;
}

int filter__fill(struct filter *filter, struct filter_bpf bpf)
{
	int map_fd = bpf_map__fd(bpf.ids);
	const uint32_t present = 0;

	if (filter->config.ids == FILTER_IDS_COMMAND)
		return 0;
	VEC_PUSH(&filter->id_maps, map_fd);
	for (size_t i = 0; i < filter->count; i++) {
		if (bpf_map_update_elem(map_fd, &filter->targets[i].id, &present, BPF_ANY))
			return log_errno(-errno, "cannot store the targets");
	}
	return 0;
}

/* Returns how many were new, or a negative errno. */
static int store_descendants(const struct filter *filter)
{
	__attribute__((cleanup(table__done))) struct table found = descendants__list(filter->tgids);
	int added = 0;

	TABLE_FOR_EACH(&found, i) {
		VEC_FOR_EACH(&filter->id_maps, map_fd) {
			if (!bpf_map_update_elem(*map_fd, table__key(&found, i), &(uint32_t){ 0 },
						 BPF_NOEXIST))
				added++;
			else if (errno != EEXIST)
				return log_errno(-errno, "cannot store the target's %zu processes",
						 found.count);
		}
	}
	return added;
}

int filter__add_descendants(struct filter *filter)
{
	int added = filter->config.has_children;

	/* One that is not yet stored may fork meanwhile. */
	for (int i = 0; added > 0 && i < MAX_LISTINGS; i++)
		added = store_descendants(filter);
	return MIN(added, 0);
}

uint64_t filter__changes(const struct filter *filter)
{
	return filter->named.changes;
}

void filter__tell_if_name_is_gone(struct filter *filter)
{
	named_cgroups__tell_if_gone(&filter->named);
}

bool filter__targets_have_exited(const struct filter *filter)
{
	/* A single look can miss a process that forks and exits behind it. */
	return filter->count && !filter->alive &&
	       (!filter->config.has_children || filter->empty_polls > 1);
}

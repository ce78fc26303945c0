#include "libtrace/probe/follow/return_sites.h"

#include <bpf/bpf.h>
#include <string.h>

#include "bpf/abi/probe/user_calls.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/session/ring.h"
#include "libtrace/probe/code/code_reader.h"
#include "libtrace/probe/code/uprobe_limits.h"
#include "libtrace/guard/remote.h"

#define MAX_RETURN_SITES 1024
/* As perf events, which the kernel removes one at a time, in about 0.1 s each. */
#define MAX_RETURN_EVENTS 32

struct place {
	uint64_t device, inode, offset;
	uint32_t tgid, function;
};

struct attempt {
	struct user_caller caller;
	bool is_probed;
};

struct return_sites {
	struct attacher *attacher;
	const struct follower *follower;
	struct return_sites_bpf bpf;
	struct target_files *files;
	struct table tried; /* from a place to its attempt */
	size_t probed;
};

static bool find_site(const struct probe_plan *plan, const struct user_caller *caller,
		      uint32_t *ret_site)
{
	VEC_FOR_EACH(&plan->sites, site) {
		if (site->flags & SITE_IN_CALLER && site->function == caller->function &&
		    (site->flags & SITE_IN_GO) == (caller->site_flags & SITE_IN_GO) &&
		    (!site->tgid || site->tgid == caller->tgid)) {
			*ret_site = site - plan->sites.items;
			return true;
		}
	}
	return false;
}

static bool is_planned(const struct probe_plan *plan, const struct user_caller *caller,
		       uint64_t offset)
{
	VEC_FOR_EACH(&plan->points->exits, exit) {
		if (exit->offset == offset && exit->site_flags & SITE_IN_CALLER &&
		    exit->name == plan->functions.items[caller->function])
			return true;
	}
	return false;
}

static int probe_place(struct return_sites *sites, const struct user_caller *caller,
		       const struct procmap *map, const struct place *place)
{
	struct binary binary = { .path = map->path,
				 .mapping = { .tgid = caller->tgid,
					      .tid = caller->tgid,
					      .start = map->start,
					      .end = map->end,
					      .device = map->device,
					      .inode = map->inode,
					      .path = map->path } };
	struct probe_point point = { .name = map->path,
				     .offset = place->offset,
				     .binary = &binary,
				     .tgid = place->tgid,
				     .is_exit = true };
	struct file_identity identity;
	uint32_t site = 0;

	sites->files = sites->files ?: target_files__new();
	binary.elf = target_files__open_mapped(sites->files, &binary.mapping, &identity);
	if (!binary.elf)
		return -errno;

	struct code_reader *reader = code_reader__new(binary.elf);
	int err = -EINVAL, distance = -1;

	/* The word came from the target's stack, so it may be anything. */
	if (elf_file__machine(binary.elf) == ARCH_ELF_MACHINE &&
	    elf_file__offset_to_address(binary.elf, point.offset, &point.address) &&
	    code_reader__follows_call(reader, point.address) &&
	    find_site(sites->attacher->plan, caller, &site))
		distance = uprobe_limits__safe_distance(binary.elf, point.address);
	if (distance >= 0) {
		point.offset += distance;
		err = attacher__add_return(sites->attacher, point, site);
	}
	code_reader__free(reader);
	target_files__close(sites->files, binary.elf);
	return err;
}

/* Its next call from there is then told of again. */
static void forget_caller(const struct return_sites *sites, const struct user_caller *caller)
{
	bpf_map_delete_elem(bpf_map__fd(sites->bpf.known_callers), caller);
}

/* Gives back the room of a process whose links have been released. */
static void on_gone(void *self, uint32_t tgid)
{
	struct return_sites *sites = self;

	for (size_t i = sites->tried.count; i--;) {
		struct place place = *(const struct place *)table__key(&sites->tried, i);
		const struct attempt *attempt = table__value(&sites->tried, i);

		if (place.tgid != tgid)
			continue;
		forget_caller(sites, &attempt->caller);
		sites->probed -= attempt->is_probed;
		table__remove(&sites->tried, &place);
	}
}

static bool has_room(const struct return_sites *sites)
{
	return sites->tried.count < MAX_RETURN_SITES &&
	       (sites->attacher->plan->sides[1].method == ATTACH_UPROBES ||
		sites->probed < MAX_RETURN_EVENTS);
}

static void add_caller(struct return_sites *sites, const struct user_caller *caller)
{
	OWNED_MEM struct remote *remote = MEM_NEW(struct remote);
	OWNED_PROCMAPS maps = {};
	bool added;

	/* Nothing would take a probe out of a process that has left since its call. */
	if (follower__has_left(sites->follower, caller->tgid)) {
		forget_caller(sites, caller);
		return;
	}
	remote->tid = caller->tgid;
	if (!caller->tgid || caller->function >= sites->attacher->plan->functions.count ||
	    !has_room(sites) || !remote__read_maps(remote, &maps))
		return;

	const struct procmap *map = procmaps__find(&maps, caller->return_address);

	if (!map || !map->inode)
		return;

	struct place place = { map->device, map->inode,
			       caller->return_address - map->start + map->offset,
			       sites->attacher->plan->config.filters_tasks ? caller->tgid : 0,
			       caller->function };

	if (is_planned(sites->attacher->plan, caller, place.offset))
		return;

	struct attempt *attempt = table__insert(&sites->tried, &place, &added);

	if (!added)
		return;

	int err = probe_place(sites, caller, map, &place);

	*attempt = (struct attempt){ *caller, !err };
	sites->probed += !err;
	if (err)
		log_debug("cannot probe a return into %s: %s", map->path, strerror(-err));
}

static int on_new_caller(void *self, const void *record, size_t size)
{
	struct return_sites *sites = self;

	if (size >= sizeof(struct user_caller) &&
	    !session__is_last_report(sites->attacher->session))
		add_caller(sites, record);
	return 0;
}

static void on_free(void *self)
{
	struct return_sites *sites = self;

	if (sites->files)
		target_files__free(sites->files);
	table__done(&sites->tried);
	free(sites);
}

void return_sites__watch(struct attacher *attacher, struct follower *follower,
			 struct return_sites_bpf bpf)
{
	static const struct part part = { .free = on_free };
	bool is_used = probe_plan__pairs_user_calls(attacher->plan);

	bpf_map__set_max_entries(bpf.new_callers, (uint32_t)getpagesize() * (is_used ? 8 : 1));
	if (!is_used) {
		bpf_map__set_max_entries(bpf.known_callers, 1);
		return;
	}

	struct return_sites *sites = MEM_NEW(struct return_sites);

	*sites = (struct return_sites){ attacher, follower, bpf,
					.tried = TABLE_OF(struct place, struct attempt) };
	ring__open(attacher->session, bpf.new_callers, on_new_caller, sites);
	follower__on_gone(follower, on_gone, session__own(attacher->session, &part, sites));
}

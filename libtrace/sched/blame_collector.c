#include "libtrace/sched/blame_collector.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/maps.h"
#include "libtrace/sys/memory_budget.h"

#define BATCH_PAIRS 1024
#define PAIRS_ON_DEMAND 131072
#define PAIRS_PREALLOCATED 32768
/* Threads that have been moved and are still waiting. */
#define MOVED_PER_CPU 32
#define LEAST_MOVED 512

struct blame_collector {
	struct session *session;
	struct blame_bpf bpf;
	uint32_t cpu_count, pairs;
	struct blame_tally *tallies;
	struct pool strings;
};

static size_t tally_count(const struct blame_collector *collector)
{
	return (size_t)collector->cpu_count * HIST_SIDES * BLAME_TALLIES;
}

static int on_loaded(void *self)
{
	struct blame_collector *collector = self;
	void *memory =
		mmap(NULL, tally_count(collector) * sizeof(struct blame_tally),
		     PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(collector->bpf.tallies), 0);

	if (memory == MAP_FAILED)
		return log_errno(-errno, "cannot map the blame");
	collector->tallies = memory;
	return 0;
}

static void release(void *self)
{
	struct blame_collector *collector = self;

	if (collector->tallies)
		munmap(collector->tallies, tally_count(collector) * sizeof(struct blame_tally));
	pool__done(&collector->strings);
	free(collector);
}

struct blame_collector *blame_collector__new(struct session *session, struct blame_bpf bpf,
					     uint32_t pairs)
{
	static const struct part part = { .loaded = on_loaded, .free = release };
	int err = session__name_services(session), cpu_count = libbpf_num_possible_cpus();

	if (err) {
		errno = -err;
		return NULL;
	}

	struct blame_collector *collector = MEM_NEW(struct blame_collector);
	/* A map that grows under the scheduler's locks is safe only with BPF's own allocator. */
	bool on_demand = features__has_function("bpf_mem_cache_alloc");

	*collector = (struct blame_collector){
		.session = session,
		.bpf = bpf,
		.cpu_count = MAX(cpu_count, 1),
		.pairs = pairs ?: (on_demand ? PAIRS_ON_DEMAND : PAIRS_PREALLOCATED),
	};
	bpf_program__set_autoload(bpf.on_move, true);
	bpf_map__set_map_flags(bpf.shared, on_demand ? BPF_F_NO_PREALLOC : 0);
	bpf_map__set_max_entries(bpf.shared, collector->pairs);
	bpf_map__set_max_entries(bpf.histories, collector->cpu_count);
	bpf_map__set_max_entries(bpf.tallies, (uint32_t)tally_count(collector));
	bpf_map__set_max_entries(bpf.carried,
				 MAX(collector->cpu_count * MOVED_PER_CPU, (uint32_t)LEAST_MOVED));
	return session__own(session, &part, collector);
}

static struct culprit name_holder(struct blame_collector *collector,
				  const struct blame_holder *holder)
{
	struct pool *strings = &collector->strings;
	char comm[sizeof(holder->comm) + 1] = "";

	if (holder->kind != BLAME_PROCESS)
		return (struct culprit){ .cause = holder->kind == BLAME_IDLE ? "idle"
									     : "throttled" };
	memcpy(comm, holder->comm, sizeof(holder->comm));
	return (struct culprit){
		.comm = pool__string(strings, comm),
		.service =
			pool__string(strings, session__service(collector->session, holder->service)
						      ?: "unknown"),
		.tgid = holder->tgid,
	};
}

static void add_tally(struct blame_collector *collector, const struct blame_key *key, uint64_t ns,
		      struct hist_interval *interval)
{
	struct hist_group *group =
		table__find(&interval->groups, &(struct hist_id){ key->group, key->service });
	struct culprit culprit = name_holder(collector, &key->holder);

	/* The clocks of two CPUs differ slightly, so the legs of a wait can overlap. */
	ns = group ? MIN(ns, group->hist.sum_ns - group->blame.sum_ns) : 0;
	if (ns)
		blame__add(&group->blame, &culprit, ns);
}

static void take_own_tallies(struct blame_collector *collector, uint32_t side,
			     struct hist_interval *interval)
{
	for (size_t cpu = 0; cpu < collector->cpu_count; cpu++) {
		struct blame_tally *tally =
			collector->tallies + (cpu * HIST_SIDES + side) * BLAME_TALLIES;

		for (size_t i = 0; i < BLAME_TALLIES; i++, tally++) {
			if (tally->ns)
				add_tally(collector, &tally->key, tally->ns, interval);
			tally->ns = 0;
		}
	}
}

static int take_shared_tallies(struct blame_collector *collector, struct bpf_map *map,
			       uint32_t side, struct hist_interval *interval)
{
	OWNED_MEM struct blame_key *keys = mem__resize(NULL, BATCH_PAIRS, sizeof(*keys));
	OWNED_MEM uint64_t *totals_ns = mem__resize(NULL, BATCH_PAIRS, sizeof(*totals_ns));
	int fd = bpf_map__fd(map);
	uint32_t position = 0;

	for (bool more = true; more;) {
		uint32_t count = BATCH_PAIRS;
		int err = bpf_map_lookup_batch(fd, &position, &position, keys, totals_ns, &count,
					       NULL);

		if (err && err != -ENOENT)
			return err;
		more = !err;
		for (uint32_t i = 0; i < count; i++) {
			if (keys[i].side != side)
				continue;
			add_tally(collector, &keys[i], totals_ns[i], interval);
			err = bpf_map_delete_elem(fd, &keys[i]);
			if (err)
				return err;
		}
	}
	return 0;
}

static void warn_of_loss(const struct blame_collector *collector, uint64_t ns)
{
	struct quantity time = quantity__duration((double)ns);

	if (bpf_map__max_entries(collector->bpf.shared) < collector->pairs)
		log_warn(
			"blamed %s on [other] for lack of room; %s could spare no more memory, so narrow the target",
			time.text, memory_budget__tightest());
	else
		log_warn(
			"blamed %s on [other] for lack of room; raise --hash-storage-size from %" PRIu32,
			time.text, collector->pairs);
}

int blame_collector__take(struct hist_interval *interval, void *self)
{
	struct blame_collector *collector = self;
	uint32_t side = !*collector->bpf.side; /* the histograms have just left it */

	/* A program books a wait's blame after it has let go of the histogram. */
	maps__wait_for_programs();
	pool__done(&collector->strings);
	collector->strings = (struct pool){};
	take_own_tallies(collector, side, interval);

	int err = take_shared_tallies(collector, collector->bpf.shared, side, interval)
			  ?: take_shared_tallies(collector, collector->bpf.spare, side, interval);

	if (err)
		return log_errno(err, "cannot read the blame");
	if (collector->bpf.without_room_ns[side])
		warn_of_loss(collector, collector->bpf.without_room_ns[side]);
	collector->bpf.without_room_ns[side] = 0;
	return 0;
}

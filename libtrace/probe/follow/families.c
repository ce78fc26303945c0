#include "libtrace/probe/follow/families.h"

#include <bpf/bpf.h>

#include "bpf/abi/probe/follow.h"
#include "libtrace/kern/features.h"
#include "libtrace/sys/signals.h"

/* Of links. */
#define FAMILY_OWNER(number) (LINKS_FIRST_FREE_OWNER + (number))
#define PIN_OWNER(tgid) (2 * LINKS_FIRST_FREE_OWNER + (tgid))

void families__init(struct families *families, struct attacher *attacher,
		    const struct bpf_map *followed)
{
	struct probe_points *sources[] = { attacher->plan->points, attacher->plan->until_points };
	bool can_anchor = features__has_field("perf_event_context", "nr_no_switch_fast");

	*families =
		(struct families){ attacher, followed,
				   .has_tickets = probe_plan__has_tickets(attacher->plan),
				   .ticket_kind = can_anchor ? TICKET_ANCHORED : TICKET_INHERITED,
				   .all = TABLE_OF(uint32_t, struct family) };
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (sources[i] && sources[i]->follows)
			families->sources[families->source_count++] =
				(struct probed_files){ attacher, .points = sources[i] };
	}
}

int families__start(struct families *families)
{
	int err = 0;

	for (size_t i = families->source_count; i-- && !err;)
		err = probed_files__start(&families->sources[i]);
	return err;
}

void families__done(struct families *families)
{
	for (size_t i = 0; i < families->source_count; i++)
		probed_files__done(&families->sources[i]);
	table__done(&families->all);
}

bool families__are_closed(const struct families *families)
{
	return families->attacher->links.is_detached || signals__received();
}

struct family *families__find(const struct families *families, uint32_t number)
{
	return table__find(&families->all, &number);
}

uint32_t families__found(struct families *families, struct file_choice files)
{
	families->last_number++;
	*(struct family *)table__insert(&families->all, &families->last_number, NULL) =
		(struct family){ files, .size = 1 };
	return families->last_number;
}

void families__leave(struct families *families, uint32_t number, bool keeps_tickets)
{
	struct family *family = families__find(families, number);

	if (!family)
		return;
	family->must_dissolve |= keeps_tickets;
	if (--family->size)
		return;
	table__remove(&families->all, &number);
	probe_links__release(&families->attacher->links, FAMILY_OWNER(number));
}

static int admit(struct families *families, uint32_t number, uint32_t tid, enum ticket_kind kind,
		 uint64_t owner)
{
	const struct family *family = families__find(families, number);
	int err = families__are_closed(families) ? -ECANCELED : 0;

	for (size_t i = families->source_count; i-- && !err;) {
		struct probed_file *file = &families->sources[i].all.items[family->files.of[i]];
		struct attach_request request = { file->binary, NULL, tid, owner,
						  file->was_attached };

		if (!families->has_tickets && file->binary)
			err = attacher__add_file(families->attacher, &request);
		file->was_attached = true;
		for (size_t j = 0; !err && j < file->events.count; j++) {
			int ticket = uprobe_event__open_ticket(file->events.items[j].id, tid, kind);

			err = probe_links__keep(&families->attacher->links, owner, ticket);
		}
	}
	return err;
}

static int admit_threads(struct families *families, uint32_t number, uint32_t tgid)
{
	struct table admitted = TABLE_OF(uint32_t, bool);
	int err = 0;

	/* A thread that starts meanwhile may have a parent that has no ticket yet. */
	for (int pass = 0; pass < 2; pass++) {
		OWNED_VEC struct id_list threads = binary__list_threads(tgid);
		bool is_new;

		VEC_FOR_EACH(&threads.ids, tid) {
			table__insert(&admitted, tid, &is_new);
			if (is_new && (!err || err == -ESRCH))
				err = admit(families, number, *tid, families->ticket_kind,
					    FAMILY_OWNER(number));
		}
	}
	table__done(&admitted);
	return err;
}

void families__admit(struct families *families, uint32_t number, uint32_t tgid)
{
	int err = families->has_tickets
			  ? admit_threads(families, number, tgid)
			  : admit(families, number, tgid, TICKET_OWN, FAMILY_OWNER(number));

	if (err && err != -ESRCH && err != -ECANCELED && !families->failed++)
		families->first_err = err;
}

void families__pin(struct families *families, uint32_t number, uint32_t tgid)
{
	if (!families->has_tickets)
		return;
	families__unpin(families, tgid);

	struct follow_state state = { number,
				      !admit(families, number, tgid, TICKET_OWN, PIN_OWNER(tgid)) };

	bpf_map_update_elem(bpf_map__fd(families->followed), &tgid, &state, BPF_EXIST);
}

void families__unpin(struct families *families, uint32_t tgid)
{
	probe_links__release(&families->attacher->links, PIN_OWNER(tgid));
}

enum semaphore_state families__semaphores(const struct families *families, uint32_t number,
					  uint32_t tgid, bool is_probed)
{
	const struct family *family = families__find(families, number);
	enum semaphore_state state = SEMAPHORES_READY;

	for (size_t i = 0; family && !state && i < families->source_count; i++) {
		const struct probed_files *source = &families->sources[i];

		state = semaphores__state(source->points,
					  source->all.items[family->files.of[i]].binary, tgid,
					  is_probed);
	}
	return state;
}

int families__retire_files(void *context)
{
	struct families *families = context;

	for (size_t i = 0; i < families->source_count && !families__are_closed(families); i++) {
		struct probed_files *source = &families->sources[i];

		TABLE_FOR_EACH(&families->all, j) {
			const struct family *family = table__value(&families->all, j);

			source->all.items[family->files.of[i]].is_wanted = true;
		}
		probed_files__retire(source);
	}
	return 0;
}

#include "libtrace/use/top.h"

#define MAX_GENERATIONS 64

void top__offer(struct top_users *top, struct user user)
{
	if (!(user.value > 0))
		return;
	for (size_t i = 0; i < top->count; i++) {
		struct user held = top->users[i];

		if (user.value > held.value) {
			top->users[i] = user;
			user = held;
		}
	}
	if (top->count < MAX_USERS)
		top->users[top->count++] = user;
}

/* The same process in the other sample, or NULL. */
static const struct process_usage *find_same(const struct sample *other, const uint32_t *tgid,
					     const struct process_usage *usage)
{
	const struct process_usage *found = table__find(&other->processes, tgid);

	return found && found->start_ticks == usage->start_ticks ? found : NULL;
}

/*
 * A parent gets all that a child ever used as it reaps it. Returns how much of that came before
 * the window, by the tgid of the nearest ancestor that is left.
 */
static struct table earlier_use_of_ended(const struct evidence *evidence, enum usage_kind kind)
{
	const struct table *before = &evidence->before.processes;
	struct table earlier = TABLE_OF(uint32_t, double);

	TABLE_FOR_EACH(before, i) {
		const struct process_usage *ended = table__value(before, i), *heir = ended;
		const uint32_t *tgid = table__key(before, i);

		for (int depth = 0; heir && depth < MAX_GENERATIONS; depth++) {
			if (find_same(&evidence->after, tgid, heir))
				break;
			tgid = &heir->parent_tgid;
			heir = table__find(before, tgid);
		}
		if (heir && heir != ended && ended->used[kind] > 0)
			*(double *)table__insert(&earlier, tgid, NULL) += ended->used[kind];
	}
	return earlier;
}

struct users users__of(const struct evidence *evidence, enum usage_kind kind)
{
	struct table earlier = earlier_use_of_ended(evidence, kind);
	struct users users = {};

	TABLE_FOR_EACH(&evidence->after.processes, i) {
		const uint32_t *tgid = table__key(&evidence->after.processes, i);
		const struct process_usage *now = table__value(&evidence->after.processes, i);
		const struct process_usage *then = find_same(&evidence->before, tgid, now);
		struct user user = { *tgid, now->comm, .value = now->used[kind] };

		if (kind != USAGE_RESIDENT_BYTES) {
			const double *inherited = table__find(&earlier, tgid);

			user.with_children =
				now->children_faults > (then ? then->children_faults : 0);
			user.value -= then ? then->used[kind] : 0;
			user.value -= inherited && user.with_children ? *inherited : 0;
			user.value /= evidence__seconds(evidence);
		}
		VEC_PUSH(&users, user);
	}
	table__done(&earlier);
	return users;
}

static void name_and_offer(const struct evidence *evidence, struct checklist *list,
			   struct top_users *top, struct user user)
{
	const struct service_part *part =
		service_sample__find(&evidence->after.services, user.tgid);

	user.comm = pool__string(&list->strings, user.comm);
	user.service = part ? pool__string(&list->strings, part->service) : NULL;
	top__offer(top, user);
}

struct top_users top__processes(const struct evidence *evidence, struct checklist *list,
				const struct table *among, enum usage_kind kind)
{
	static const struct top_users empty_lists[USAGE_KINDS] = {
		[USAGE_CPU_SECONDS] = { "cpu", .unit = UNIT_RATIO },
		[USAGE_MAJOR_FAULTS] = { "major_faults", .unit = UNIT_PER_SECOND },
		[USAGE_RESIDENT_BYTES] = { "resident", .unit = UNIT_BYTES },
		[USAGE_DISK_BYTES] = { "io_on_any_disk", .unit = UNIT_BYTES_PER_SECOND },
	};
	struct top_users top = empty_lists[kind];
	OWNED_VEC struct users users = users__of(evidence, kind);

	VEC_FOR_EACH(&users, user) {
		if (!among || table__find(among, &user->tgid))
			name_and_offer(evidence, list, &top, *user);
	}
	return top;
}

struct top_users top__growers(const struct evidence *evidence, struct checklist *list,
			      const struct table *among)
{
	struct top_users top = { "resident_growth", .unit = UNIT_BYTES_PER_SECOND };
	OWNED_VEC struct users users = users__of(evidence, USAGE_RESIDENT_BYTES);

	VEC_FOR_EACH(&users, user) {
		const struct process_usage *then =
			find_same(&evidence->before, &user->tgid,
				  table__find(&evidence->after.processes, &user->tgid));

		user->value -= then ? then->used[USAGE_RESIDENT_BYTES] : 0;
		user->value /= evidence__seconds(evidence);
		if (table__find(among, &user->tgid))
			name_and_offer(evidence, list, &top, *user);
	}
	return top;
}

struct top_users top__retransmitters(const struct evidence *evidence, struct checklist *list)
{
	struct top_users top = { .measure = "retransmits", .unit = UNIT_COUNT };
	struct table owners = TABLE_OF(uint32_t, struct user);

	VEC_FOR_EACH(&evidence->retransmits.flows, flow) {
		const struct socket_owner *owner = &flow->seen.owner;
		struct user *user = table__insert(&owners, &owner->tgid, NULL);

		user->tgid = owner->tgid;
		user->comm = pool__intern(&list->strings, owner->comm, COMM_SIZE);
		user->value +=
			owner->tgid ? (double)retransmit_totals__segments(&flow->seen.totals) : 0;
	}
	TABLE_FOR_EACH(&owners, i)
		name_and_offer(evidence, list, &top, *(struct user *)table__value(&owners, i));
	table__done(&owners);
	return top;
}

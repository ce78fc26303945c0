#include "libtrace/use/top.h"

/* Keeps it if it is among the largest, and above 0. */
static void offer(struct top_users *top, struct user user)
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

	TABLE_FOR_EACH(&evidence->after.processes, i) {
		const uint32_t *tgid = table__key(&evidence->after.processes, i);
		const struct process_usage *now = table__value(&evidence->after.processes, i);
		const struct process_usage *then = table__find(&evidence->before.processes, tgid);
		double value = now->used[kind];

		if (among && !table__find(among, tgid))
			continue;
		if (kind != USAGE_RESIDENT_BYTES) {
			value -= then && then->start_ticks == now->start_ticks ? then->used[kind]
									       : 0;
			value /= evidence__seconds(evidence);
		}
		offer(&top, (struct user){ *tgid, pool__string(&list->strings, now->comm), value });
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
		offer(&top, *(struct user *)table__value(&owners, i));
	table__done(&owners);
	return top;
}

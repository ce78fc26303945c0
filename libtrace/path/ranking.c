#include "libtrace/path/ranking.h"

struct member {
	const struct stack *stack;
	uint64_t ns;
};

struct group {
	struct cause cause;
	uint64_t heaviest_ns;
	VEC(struct member) members; /* those with a stack */
};

static struct share_key group_key(struct share_key key, bool by_process)
{
	key.tid = 0;
	key.labels = NULL;
	if (key.user || key.state <= PIECE_THROTTLED)
		key.kernel = NULL;
	if (key.state <= PIECE_THROTTLED)
		key.user = NULL;
	if (!by_process)
		key.tgid = 0;
	if (!by_process && *key.other_comm)
		key.other_tgid = 0;
	return key;
}

static void join(struct group *group, const struct share_key *key, const struct share *share)
{
	struct cause *cause = &group->cause;
	const struct stack *stack = key->user ?: key->kernel;

	cause->has_several_processes |= cause->heaviest.comm && cause->heaviest.tgid != key->tgid;
	if (share->ns >= group->heaviest_ns) {
		group->heaviest_ns = share->ns;
		cause->heaviest = *key;
	}
	share__add(&cause->total, share);
	if (stack)
		VEC_PUSH(&group->members, (struct member){ stack, share->ns });
}

static void weigh_other(struct cause *cause, const struct share_key *key, uint64_t ns)
{
	if (ns < cause->other_ns)
		return;
	cause->other_comm = key->other_comm;
	cause->other_tgid = key->other_tgid;
	cause->other_ns = ns;
}

static const char *name_at(const struct member *member, uint32_t depth)
{
	const struct stack *stack = member->stack;

	return stack && depth < stack->count ? stack->frames[stack->count - 1 - depth]->name : NULL;
}

/* The only name at that depth which can have most of the weight, by Boyer and Moore's vote. */
static const char *vote(const struct group *group, uint32_t depth)
{
	const char *name = NULL;
	int64_t lead = 0;

	VEC_FOR_EACH(&group->members, member) {
		if (!member->stack)
			continue;
		lead += name_at(member, depth) == name ? (int64_t)member->ns : -(int64_t)member->ns;
		if (lead < 0) {
			lead = -lead;
			name = name_at(member, depth);
		}
	}
	return name;
}

/* Samples differ in their leaves, so it takes the deepest call under which most of them lie. */
static void choose_stack(struct group *group)
{
	uint64_t total_ns = 0;

	VEC_FOR_EACH(&group->members, member)
		total_ns += member->ns;
	for (uint32_t depth = 0;; depth++) {
		const char *name = vote(group, depth);
		struct member heaviest = {};
		uint64_t ns = 0;

		VEC_FOR_EACH(&group->members, member) {
			if (!name || name_at(member, depth) != name) {
				member->stack = NULL;
				continue;
			}
			ns += member->ns;
			if (member->ns > heaviest.ns)
				heaviest = *member;
		}
		if (!heaviest.stack || 2 * ns <= total_ns)
			return;
		group->cause.stack = heaviest.stack;
		group->cause.skipped = heaviest.stack->count - 1 - depth;
	}
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE(((const struct group *)b)->cause.total.ns,
		       ((const struct group *)a)->cause.total.ns);
}

struct ranking causes__rank(const struct causes *causes, size_t limit, bool by_process)
{
	struct table groups = TABLE_OF(struct share_key, struct group);
	struct table others = TABLE_OF(struct share_key, uint64_t);
	struct ranking ranking = {};

	TABLE_FOR_EACH(&causes->shares, i) {
		const struct share_key *key = table__key(&causes->shares, i);
		struct share_key shared = group_key(*key, by_process);
		const struct share *share = table__value(&causes->shares, i);
		struct share_key with_holder = shared;

		/* A wait for a CPU is one cause, however many take turns on it. */
		if (key->state == PIECE_RUNNABLE) {
			shared.other_comm = NULL;
			shared.other_tgid = 0;
		}

		struct group *group = table__insert(&groups, &shared, NULL);

		join(group, key, share);
		if (key->other_tgid || *key->other_comm)
			weigh_other(&group->cause, key,
				    *(uint64_t *)table__insert(&others, &with_holder, NULL) +=
				    share->ns);
	}
	table__done(&others);
	table__sort(&groups, heaviest_first);
	TABLE_FOR_EACH(&groups, i) {
		struct group *group = table__value(&groups, i);

		ranking.total_ns += group->cause.total.ns;
		if (i < limit) {
			choose_stack(group);
			VEC_PUSH(&ranking.causes, group->cause);
		}
		VEC_DONE(&group->members);
	}
	table__done(&groups);
	return ranking;
}

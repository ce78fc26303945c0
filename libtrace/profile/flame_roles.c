#include "libtrace/profile/flame_roles.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/profile/frame_roles.h"
#include "libtrace/profile/stack_fields.h"

/* Every wait ends in the scheduler, so its weight goes to the frame that says most. */
enum rank {
	RANK_NONE,
	RANK_WAY_TO_SLEEP,
	RANK_ROOT,
	RANK_KERNEL,
	RANK_NATIVE,
	RANK_SCRIPT,
};

struct label_role {
	enum rank rank;
	bool is_code, is_kernel, is_unmarked_entry, is_handover;
};

static bool is_code(const struct flame_label *label)
{
	return label->kind < FLAME_MARKER;
}

static bool is_script(const struct flame_label *label)
{
	return label->kind == FLAME_INTERPRETED || label->kind == FLAME_JIT;
}

static bool has_role(const struct flame_label *label, bool (*is_so)(const char *name))
{
	OWNED_MEM char *name = frame_roles__without_line(label->name);

	/* A script's own function may well be called "schedule" or "read". */
	return is_code(label) && (!is_script(label) || strchr(name, '.')) && is_so(name);
}

bool flame_label__is_handover(const struct flame_label *label)
{
	return label->kind == FLAME_SEPARATOR && strcmp(label->name, STACK_HANDOVER_NAME) == 0;
}

bool flame_label__is_constant(const struct flame_label *label)
{
	return has_role(label, frame_roles__is_constant);
}

static enum rank rank_of(const struct flame_label *label)
{
	if (!is_code(label))
		return label->kind == FLAME_SEPARATOR ? RANK_NONE : RANK_ROOT;
	if (has_role(label, frame_roles__is_way_to_sleep))
		return RANK_WAY_TO_SLEEP;
	return is_script(label) ? RANK_SCRIPT : RANK_NATIVE;
}

void flame_roles__init(struct flame_roles *roles, const struct flame_graph *graph)
{
	*roles = (struct flame_roles){ .graph = graph,
				       .by_label = mem__alloc(graph->labels.count,
							      sizeof(*roles->by_label)) };
	TABLE_FOR_EACH(&graph->labels, i) {
		const struct flame_label *label = flame_graph__label(graph, i);

		roles->by_label[i] = (struct label_role){
			.rank = rank_of(label),
			.is_code = is_code(label),
			.is_kernel = label->kind == FLAME_KERNEL,
			.is_unmarked_entry = label->kind != FLAME_KERNEL &&
					     has_role(label, frame_roles__enters_kernel),
			.is_handover = flame_label__is_handover(label),
		};
	}
}

void flame_roles__done(struct flame_roles *roles)
{
	free(roles->by_label);
	VEC_DONE(&roles->boxes);
}

static const struct label_role *role_at(const struct flame_roles *roles, size_t box)
{
	return &roles->by_label[roles->boxes.items[box].label];
}

static void gather_boxes(struct flame_roles *roles, uint32_t node)
{
	const struct flame_node *nodes = roles->graph->nodes.items;
	size_t depth = 0;

	for (uint32_t at = node; at != FLAME_ROOT; at = nodes[at].parent)
		depth++;
	roles->boxes.count = 0;
	VEC_RESERVE(&roles->boxes, depth + 1);
	roles->boxes.count = depth + 1;
	for (uint32_t at = node, i = depth + 1; i-- > 0; at = nodes[at].parent)
		roles->boxes.items[i] = (struct stack_box){ .label = nodes[at].label };
	for (const uint32_t *tail = flame_graph__tail(roles->graph, node); *tail; tail++)
		VEC_PUSH(&roles->boxes, (struct stack_box){ .label = *tail });
}

/* Where a saved file does not mark the kernel's frames, the way into the kernel tells. */
static void find_kernel(struct flame_roles *roles)
{
	struct stack_box *boxes = roles->boxes.items;
	int step = 1;

	for (size_t i = 1; i < roles->boxes.count; i++) {
		const struct label_role *role = role_at(roles, i);

		/* A waker's frames lie leaf first. */
		step = role->is_handover ? -1 : step;
		for (size_t at = i; role->is_unmarked_entry && at < roles->boxes.count &&
				    role_at(roles, at)->is_code && !boxes[at].in_kernel;
		     at += step)
			boxes[at].in_kernel = true;
		boxes[i].in_kernel |= role->is_kernel;
	}
}

/* Among frames of one rank the innermost wins: the sleeper's last, and the first waker's first. */
static void credit_wait(struct flame_roles *roles)
{
	enum rank best = RANK_NONE;
	int handovers = 0;

	for (size_t i = 1; i < roles->boxes.count && handovers < 2; i++) {
		enum rank rank = role_at(roles, i)->rank;

		/* A saved file does not say whether its roots are threads. */
		if (rank == RANK_NATIVE && i == 1)
			rank = RANK_ROOT;
		else if (rank == RANK_NATIVE && roles->boxes.items[i].in_kernel)
			rank = RANK_KERNEL;

		if (role_at(roles, i)->is_handover) {
			handovers++;
			best = RANK_NONE;
		} else if (!handovers && rank != RANK_NONE && rank >= best) {
			roles->own = i;
		} else if (handovers && rank > best) {
			roles->waker = i;
		}
		best = MAX(best, rank);
	}
}

void flame_roles__read(struct flame_roles *roles, uint32_t node)
{
	gather_boxes(roles, node);
	find_kernel(roles);
	roles->own = roles->waker = 0;
	if (roles->graph->caption.off_cpu) {
		credit_wait(roles);
		return;
	}
	/* stackcount -d ends a stack that has no kernel half with the delimiter. */
	roles->own = roles->boxes.count - 1;
	while (roles->own && role_at(roles, roles->own)->rank == RANK_NONE)
		roles->own--;
}

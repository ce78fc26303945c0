#include "libtrace/profile/stack_filter.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"
#include "libtrace/profile/flame_graph.h"
#include "libtrace/profile/frame_roles.h"
#include "libtrace/profile/stack_fields.h"

#define LOST_NAME "[lost]"

/* A name's marks are these and its roles. A stack's are gathered from its root. */
enum {
	MARK_FOCUS = ROLES_END,
	MARK_IGNORE = ROLES_END << 1,
	MARK_LOST = ROLES_END << 2,
	MARK_TRUNCATED = ROLES_END << 3,
	MARKS_OF_ANY_NAME = MARK_FOCUS | MARK_IGNORE | MARK_LOST | MARK_TRUNCATED,
};

enum verdict {
	KEPT,
	UNFOCUSED,
	IGNORED,
	IDLE,
	VERDICTS,
};

struct shares {
	double of[VERDICTS], whole;
	double unfocused_truncated;
	bool has_focus_matched;
};

static bool matches(const struct word_list *patterns, const char *name)
{
	return patterns->words.count && word_list__allows(patterns, name);
}

static unsigned int marks_of(const struct stack_filter *filter, const char *name)
{
	return (filter->ignores_idle ? frame_roles__of(name) : 0) |
	       (matches(&filter->focus, name) ? MARK_FOCUS : 0) |
	       (matches(&filter->ignore, name) ? MARK_IGNORE : 0) |
	       (strcmp(name, LOST_NAME) == 0 ? MARK_LOST : 0) |
	       (strcmp(name, STACK_TRUNCATED_NAME) == 0 ? MARK_TRUNCATED : 0);
}

/* Only the sleeper's own code says what it waits for. */
static unsigned int descend(unsigned int stack, unsigned int name, bool is_sleepers_code)
{
	if (!is_sleepers_code)
		return stack | (name & MARKS_OF_ANY_NAME);
	if (!(name & ROLE_STUB))
		stack &= ~ROLE_ACCEPTS;
	return (name & ROLE_PRIMITIVE ? stack : stack & ~ROLE_WORK_LOOP) | name;
}

static enum verdict judge(const struct stack_filter *filter, unsigned int marks)
{
	if (marks & MARK_LOST)
		return KEPT;
	if (filter->focus.words.count && !(marks & MARK_FOCUS))
		return UNFOCUSED;
	if (marks & MARK_IGNORE)
		return IGNORED;
	/* A wall-clock profile also has time on a CPU in these functions. */
	if (marks & ROLE_HELD_UP || (marks & ROLE_IN_KERNEL && !(marks & ROLE_ASLEEP)))
		return KEPT;
	return marks & (ROLE_AWAITS_WORK | ROLE_WORK_LOOP | ROLE_ACCEPTS) ? IDLE : KEPT;
}

static enum verdict count(struct shares *shares, const struct stack_filter *filter,
			  unsigned int marks, double weight)
{
	enum verdict verdict = judge(filter, marks);

	shares->of[verdict] += weight;
	shares->whole += weight;
	shares->has_focus_matched |= !!(marks & MARK_FOCUS);
	if (verdict == UNFOCUSED && marks & MARK_TRUNCATED)
		shares->unfocused_truncated += weight;
	return verdict;
}

static char *describe(const struct shares *shares, const struct stack_filter *filter)
{
	static const char *const options[] = {
		[UNFOCUSED] = "--focus", [IGNORED] = "--ignore", [IDLE] = "--ignore-idle"
	};
	const bool is_given[] = { [UNFOCUSED] = filter->focus.words.count,
				  [IGNORED] = filter->ignore.words.count,
				  [IDLE] = filter->ignores_idle };
	char *text = mem__strdup("");

	for (enum verdict verdict = UNFOCUSED; verdict < VERDICTS; verdict++) {
		if (!is_given[verdict])
			continue;

		OWNED_MEM char *before = text;
		OWNED_MEM char *remark = NULL;

		if (verdict == UNFOCUSED && shares->whole > 0 && !shares->has_focus_matched)
			remark = mem__strdup(" (no whole name matches; try '*NAME*')");
		else if (verdict == UNFOCUSED && shares->unfocused_truncated > 0)
			remark = mem__printf(
				" (%s in truncated stacks)",
				quantity__share(shares->unfocused_truncated, shares->whole).text);
		text = mem__printf("%s%s%s by %s%s", before, *before ? ", " : "",
				   quantity__share(shares->of[verdict], shares->whole).text,
				   options[verdict], remark ?: "");
	}
	return text;
}

/* A pattern may name it as it prints, with a line or a PID, or without. */
static unsigned int marks_of_field(const struct stack_filter *filter,
				   const struct stack_field *field)
{
	OWNED_MEM char *printed = stack_field__describe(field);
	const char *name = stack_field__name(field);

	return marks_of(filter, name) | (strcmp(printed, name) ? marks_of(filter, printed) : 0);
}

static unsigned int marks_of_stack(const struct stack_filter *filter,
				   const struct stack_fields *fields, struct table *by_frame)
{
	unsigned int marks = 0;

	VEC_FOR_EACH(&fields->list, field) {
		bool is_new = true;
		unsigned int own;
		unsigned int *name =
			field->frame ? table__insert(by_frame, &field->frame, &is_new) : &own;

		if (is_new)
			*name = marks_of_field(filter, field);
		marks = descend(marks, *name, field->frame && !field->of_waker);
	}
	return marks;
}

char *stack_filter__apply(struct stack_profile *profile, const struct stack_style *style)
{
	const struct stack_filter *filter = &style->filter;
	uint32_t *kept = mem__alloc(profile->count + 1, sizeof(*kept));
	struct table by_frame = TABLE_OF(void *, unsigned int);
	struct stack_fields fields = {};
	struct shares shares = {};
	size_t kept_count = 0;

	for (size_t i = 0; i < profile->count; i++) {
		struct sample sample = stack_profile__sample(profile, i);
		bool is_divisor = profile->tag_use == STACK_TAG_EVENT && sample.tag;

		stack_fields__collect(&fields, &sample, profile->layout, style);
		if (count(&shares, filter, marks_of_stack(filter, &fields, &by_frame),
			  is_divisor ? 0 : (double)sample.weight) == KEPT)
			kept[kept_count++] = i;
		else
			profile->dropped += sample.weight;
	}
	stack_fields__done(&fields);
	table__done(&by_frame);
	profile->kept = kept;
	profile->count = kept_count;
	return describe(&shares, filter);
}

struct pruned_node {
	bool is_kept, is_needed;
	uint32_t copy;
};

/* Nodes cannot be taken out of a graph, so those that lead to a kept stack make a new tree. */
static void keep_needed(struct flame_graph *graph, struct pruned_node *pruned)
{
	OWNED(flame_graph) *tree = flame_graph__new();
	struct flame_graph old = *graph;

	for (size_t i = old.nodes.count; i-- > 1;)
		pruned[old.nodes.items[i].parent].is_needed |= pruned[i].is_needed;
	for (size_t i = 0; i < old.nodes.count; i++) {
		const struct flame_node *node = &old.nodes.items[i];

		if (i != FLAME_ROOT && pruned[i].is_needed)
			pruned[i].copy =
				flame_graph__child(tree, pruned[node->parent].copy, node->label);
		if (pruned[i].is_kept)
			memcpy(tree->nodes.items[pruned[i].copy].self, node->self,
			       sizeof(node->self));
	}
	graph->nodes = tree->nodes;
	graph->later_children = tree->later_children;
	tree->nodes = old.nodes;
	tree->later_children = old.later_children;
}

/* By node. The caller frees them. */
static unsigned int *marks_of_nodes(const struct stack_filter *filter,
				    const struct flame_graph *graph)
{
	OWNED_MEM unsigned int *by_label = mem__alloc(graph->labels.count, sizeof(*by_label));
	unsigned int *marks = mem__alloc(graph->nodes.count, sizeof(*marks));

	TABLE_FOR_EACH(&graph->labels, i) {
		const char *name = flame_graph__label(graph, i)->name;
		OWNED_MEM char *bare = frame_roles__without_line(name);

		by_label[i] =
			marks_of(filter, name) | (strcmp(bare, name) ? marks_of(filter, bare) : 0);
	}
	for (size_t i = 1; i < graph->nodes.count; i++) {
		const struct flame_node *node = &graph->nodes.items[i];
		const uint32_t *tail = flame_graph__tail(graph, i);
		uint32_t box = node->label;
		bool is_root = node->parent == FLAME_ROOT;

		marks[i] = marks[node->parent];
		do {
			const struct flame_label *label = flame_graph__label(graph, box);

			marks[i] =
				descend(marks[i], by_label[box],
					!is_root && !label->of_waker && label->kind != FLAME_TASK &&
						label->kind != FLAME_SEPARATOR);
			is_root = false;
		} while ((box = *tail++));
	}
	return marks;
}

bool *stack_filter__find_idle(const struct flame_graph *graph)
{
	const struct stack_filter filter = { .ignores_idle = true };
	OWNED_MEM unsigned int *marks = marks_of_nodes(&filter, graph);
	bool *is_idle = mem__alloc(graph->nodes.count, sizeof(*is_idle));

	for (size_t i = 0; i < graph->nodes.count; i++) {
		const double *self = graph->nodes.items[i].self;

		is_idle[i] = self[FLAME_MAIN] + self[FLAME_OTHER] > 0 &&
			     judge(&filter, marks[i]) == IDLE;
	}
	return is_idle;
}

const char *stack_filter__prune(const struct stack_filter *filter, struct flame_graph *graph)
{
	OWNED_MEM struct pruned_node *pruned = mem__alloc(graph->nodes.count, sizeof(*pruned));
	OWNED_MEM unsigned int *marks = marks_of_nodes(filter, graph);
	struct shares shares = {};

	for (size_t i = 0; i < graph->nodes.count; i++) {
		const struct flame_node *node = &graph->nodes.items[i];
		double weight = node->self[FLAME_MAIN] + node->self[FLAME_OTHER];

		pruned[i].is_needed = pruned[i].is_kept =
			weight > 0 && count(&shares, filter, marks[i], weight) == KEPT;
	}
	keep_needed(graph, pruned);

	OWNED_MEM char *text = describe(&shares, filter);

	return flame_graph__printf(graph, "%s", text);
}

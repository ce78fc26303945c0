#include "libtrace/profile/flame_graph.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"

#define CAPTION_MAX_BYTES 1024

struct edge {
	uint32_t parent, label;
};

struct sibling {
	const struct flame_label *label;
	uint32_t node;
};

struct sibling_list {
	VEC(struct sibling) all;
};

struct flame_graph *flame_graph__new(void)
{
	struct flame_graph *graph = MEM_NEW(struct flame_graph);
	struct flame_node root = {};

	graph->labels = TABLE_OF(struct flame_label, uint32_t);
	graph->later_children = TABLE_OF(struct edge, uint32_t);
	graph->caption.title = "Flame graph";
	graph->caption.unit = "samples";
	root.label = flame_graph__add_label(graph, "all", FLAME_SEPARATOR, false);
	VEC_PUSH(&graph->nodes, root);
	return graph;
}

void flame_graph__free(struct flame_graph *graph)
{
	if (!graph)
		return;
	VEC_DONE(&graph->caption.facts);
	VEC_DONE(&graph->nodes);
	VEC_DONE(&graph->moments);
	VEC_DONE(&graph->waits);
	table__done(&graph->labels);
	table__done(&graph->later_children);
	VEC_DONE(&graph->tails);
	pool__done(&graph->pooled_tails);
	pool__done(&graph->strings);
	free(graph);
}

uint32_t flame_graph__add_label(struct flame_graph *graph, const char *name, enum flame_kind kind,
				bool of_waker)
{
	struct flame_label label = { pool__string(&graph->strings, name), kind, of_waker };
	bool added;
	uint32_t *index = table__insert(&graph->labels, &label, &added);

	if (added)
		*index = (uint32_t)graph->labels.count - 1;
	return *index;
}

const struct flame_label *flame_graph__label(const struct flame_graph *graph, uint32_t label)
{
	return table__key(&graph->labels, label);
}

static uint32_t add_node(struct flame_graph *graph, uint32_t parent, uint32_t label)
{
	VEC_PUSH(&graph->nodes, (struct flame_node){ .label = label, .parent = parent });
	return (uint32_t)graph->nodes.count - 1;
}

/* Most nodes have one child. Keeping those out of the table keeps it within the CPU's cache. */
uint32_t flame_graph__child(struct flame_graph *graph, uint32_t parent, uint32_t label)
{
	uint32_t first = graph->nodes.items[parent].first_child, *later;
	bool added;

	if (!first) {
		first = add_node(graph, parent, label);
		graph->nodes.items[parent].first_child = first;
	}
	if (graph->nodes.items[first].label == label)
		return first;

	later = table__insert(&graph->later_children, &(struct edge){ parent, label }, &added);
	if (added) {
		*later = add_node(graph, parent, label);
		graph->nodes.items[*later].next_sibling = graph->nodes.items[first].next_sibling;
		graph->nodes.items[first].next_sibling = *later;
	}
	return *later;
}

static size_t count_labels(const uint32_t *labels)
{
	size_t count = 0;

	while (labels[count])
		count++;
	return count;
}

const uint32_t *flame_graph__tail(const struct flame_graph *graph, uint32_t node)
{
	static const uint32_t none;

	return (node < graph->tails.count ? graph->tails.items[node] : NULL) ?: &none;
}

uint32_t flame_graph__tail_length(const struct flame_graph *graph, uint32_t node)
{
	return count_labels(flame_graph__tail(graph, node));
}

static void set_tail(struct flame_graph *graph, uint32_t node, const uint32_t *tail)
{
	while (graph->tails.count <= node)
		VEC_PUSH(&graph->tails, NULL);
	graph->tails.items[node] = tail;
}

/* The first box of the tail becomes the first child, and takes the weight and the rest with it. */
static void unfold_tail(struct flame_graph *graph, uint32_t node)
{
	const uint32_t *tail = flame_graph__tail(graph, node);
	uint32_t child = flame_graph__child(graph, node, tail[0]);
	struct flame_node *nodes = graph->nodes.items;

	set_tail(graph, node, NULL);
	set_tail(graph, child, tail + 1);
	memcpy(nodes[child].self, nodes[node].self, sizeof(nodes->self));
	memset(nodes[node].self, 0, sizeof(nodes->self));
}

static bool are_equal(const uint32_t *a, const uint32_t *b)
{
	for (; *a && *a == *b; a++)
		b++;
	return *a == *b;
}

uint32_t flame_graph__add_stack(struct flame_graph *graph, const uint32_t *labels)
{
	uint32_t node = FLAME_ROOT;
	bool leaves_tail = false;

	for (;; labels++) {
		const uint32_t *tail = flame_graph__tail(graph, node);

		if (*tail && !leaves_tail && are_equal(tail, labels))
			return node;
		if (*tail) {
			leaves_tail = true;
			unfold_tail(graph, node);
		}
		if (!*labels)
			return node;

		size_t old_count = graph->nodes.count;

		node = flame_graph__child(graph, node, *labels);
		if (graph->nodes.count > old_count)
			break;
	}
	set_tail(graph, node,
		 pool__intern(&graph->pooled_tails, labels + 1,
			      count_labels(labels) * sizeof(*labels)));
	return node;
}

/* Before the siblings are sorted, what was a node's tail is still its first child. */
static uint32_t follow_weight(const struct flame_graph *graph, uint32_t node, uint32_t below)
{
	for (; below && !*flame_graph__tail(graph, node); below--)
		node = graph->nodes.items[node].first_child;
	return node;
}

uint32_t flame_graph__find_child(const struct flame_graph *graph, uint32_t parent,
				 const struct flame_label *label)
{
	const uint32_t *index = table__find(&graph->labels, label), *later;
	uint32_t first = graph->nodes.items[parent].first_child;

	if (!index)
		return FLAME_ROOT;
	if (!first || graph->nodes.items[first].label == *index)
		return first;
	later = table__find(&graph->later_children, &(struct edge){ parent, *index });
	return later ? *later : FLAME_ROOT;
}

static int compare_siblings(const void *left, const void *right)
{
	const struct flame_label *a = ((const struct sibling *)left)->label;
	const struct flame_label *b = ((const struct sibling *)right)->label;

	return strcmp(a->name, b->name) ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->of_waker, b->of_waker);
}

static void sort_children(struct flame_graph *graph, struct flame_node *parent,
			  struct sibling_list *siblings)
{
	struct flame_node *nodes = graph->nodes.items;
	uint32_t *link = &parent->first_child;

	siblings->all.count = 0;
	for (uint32_t child = *link; child; child = nodes[child].next_sibling)
		VEC_PUSH(&siblings->all,
			 (struct sibling){ flame_graph__label(graph, nodes[child].label), child });
	VEC_SORT(&siblings->all, compare_siblings);
	VEC_FOR_EACH(&siblings->all, sibling) {
		*link = sibling->node;
		link = &nodes[sibling->node].next_sibling;
	}
	*link = FLAME_ROOT;
}

void flame_graph__finish(struct flame_graph *graph)
{
	struct sibling_list siblings = {};

	table__done(&graph->later_children);
	VEC_FOR_EACH(&graph->moments, moment)
		moment->node = follow_weight(graph, moment->node, moment->below);
	VEC_FOR_EACH(&graph->waits, wait)
		wait->node = follow_weight(graph, wait->node, wait->below);
	for (size_t i = graph->nodes.count; i-- > 0;) {
		struct flame_node *node = &graph->nodes.items[i];

		sort_children(graph, node, &siblings);
		for (int series = 0; series < FLAME_SERIES; series++) {
			node->total[series] += node->self[series];
			if (i != FLAME_ROOT)
				graph->nodes.items[node->parent].total[series] +=
					node->total[series];
		}
	}
	VEC_DONE(&siblings.all);
}

uint32_t flame_graph__next(const struct flame_graph *graph, uint32_t node, bool skip_children,
			   uint32_t *depth)
{
	const struct flame_node *nodes = graph->nodes.items;

	if (!skip_children && nodes[node].first_child) {
		++*depth;
		return nodes[node].first_child;
	}
	for (; node != FLAME_ROOT && !nodes[node].next_sibling; --*depth)
		node = nodes[node].parent;
	return nodes[node].next_sibling;
}

double flame_graph__normalize(struct flame_graph *graph)
{
	const double *total = graph->nodes.items[FLAME_ROOT].total;
	double factor = total[FLAME_MAIN] / total[FLAME_OTHER];

	if (!isnormal(factor))
		return 1;
	VEC_FOR_EACH(&graph->nodes, node) {
		node->self[FLAME_OTHER] *= factor;
		node->total[FLAME_OTHER] *= factor;
	}
	return factor;
}

struct flame_graph *flame_graph__reverse(const struct flame_graph *graph)
{
	struct flame_graph *reversed = flame_graph__new();
	const struct flame_node *nodes = graph->nodes.items;

	reversed->caption = graph->caption;
	memset(&reversed->caption.facts, 0, sizeof(reversed->caption.facts));
	VEC_FOR_EACH(&graph->caption.facts, fact)
		flame_graph__add_fact(reversed, fact->name, fact->value);
	/* Added in the same order, the labels keep their numbers. */
	TABLE_FOR_EACH(&graph->labels, i) {
		const struct flame_label *label = flame_graph__label(graph, (uint32_t)i);

		flame_graph__add_label(reversed, label->name, label->kind, label->of_waker);
	}

	for (uint32_t leaf = 0; leaf < graph->nodes.count; leaf++) {
		uint32_t tip = FLAME_ROOT;

		if (nodes[leaf].self[FLAME_MAIN] == 0 && nodes[leaf].self[FLAME_OTHER] == 0)
			continue;
		for (uint32_t i = flame_graph__tail_length(graph, leaf); i-- > 0;)
			tip = flame_graph__child(reversed, tip, flame_graph__tail(graph, leaf)[i]);
		for (uint32_t node = leaf; node != FLAME_ROOT; node = nodes[node].parent)
			tip = flame_graph__child(reversed, tip, nodes[node].label);
		memcpy(reversed->nodes.items[tip].self, nodes[leaf].self, sizeof(nodes->self));
	}
	flame_graph__finish(reversed);
	return reversed;
}

const char *flame_graph__printf(struct flame_graph *graph, const char *format, ...)
{
	char text[CAPTION_MAX_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text__make_printable(text);
	return pool__string(&graph->strings, text);
}

void flame_graph__add_fact(struct flame_graph *graph, const char *name, const char *value)
{
	VEC_PUSH(&graph->caption.facts, (struct flame_fact){ name, value });
}

/* viewer/stacks.js describes the data, as FlameData. */
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/profile/flame_colors.h"
#include "libtrace/profile/flame_name.h"
#include "libtrace/profile/flame_picture.h"
#include "libtrace/profile/flame_roles.h"
#include "libtrace/profile/stack_filter.h"
#include "libtrace/io/page.h"

#define FOLDED_KERNEL_NAME "[kernel]"
#define DIGIT_BITS 6

static const char *const comparison_names[] = {
	[FLAME_PLAIN] = "plain",
	[FLAME_DIFF] = "diff",
	[FLAME_RATIO] = "ratio",
};

/* Where a node comes in the page's arrays, which list each node before its children. */
struct place {
	uint32_t node, depth;
	uint32_t end; /* the position of its last box, which has the weight */
};

static void write_caption(struct json *json, const struct flame_caption *caption)
{
	json__string(json, "title", caption->title);
	json__string(json, "unit", caption->unit);
	json__double(json, "unitNs", caption->unit_ns);
	json__bool(json, "offCpu", caption->off_cpu);
	json__bool(json, "inverted", caption->inverted);
	json__bool(json, "reversed", caption->reversed);
	json__string(json, "comparison", comparison_names[caption->comparison]);
	json__string(json, "otherName", caption->series[FLAME_OTHER] ?: "");
	json__begin_array(json, "facts");
	VEC_FOR_EACH(&caption->facts, fact)
		page__pair(json, fact->name, fact->value);
	json__end_array(json);
}

static void write_colors(struct json *json, const struct flame_graph *graph)
{
	struct flame_key key;

	flame_key__init(&key, graph);
	json__begin_array(json, "key");
	for (size_t i = 0; i < key.count; i++)
		page__pair(json, key.entries[i].name, key.entries[i].color.text);
	json__end_array(json);

	json__double(json, "pivot", flame_color__pivot(graph));
	json__u64(json, "scaleOctaves", FLAME_SCALE_OCTAVES);
	json__begin_array(json, "scale");
	for (int step = 0; step < FLAME_SCALE_STEPS; step++)
		json__string(json, NULL, flame_color__of_step(step).text);
	json__end_array(json);
}

/* As JavaScript counts. */
static size_t utf16_length(const char *text, size_t bytes)
{
	size_t length = 0;

	for (const unsigned char *at = (const unsigned char *)text; bytes--; at++)
		length += ((*at & 0xc0) != 0x80) + (*at >= 0xf0);
	return length;
}

static void write_label(struct json *json, const struct flame_graph *graph,
			const struct flame_label *label)
{
	struct name_span method = flame_name__method(label);
	bool is_constant = graph->caption.off_cpu && flame_label__is_constant(label);
	char kind[64];

	flame_label__describe(label, kind);
	json__begin_array(json, NULL);
	json__string(json, NULL, label->name);
	json__string(json, NULL, kind);
	json__string(json, NULL, flame_color__of_label(graph, label).text);
	if (is_constant || method.start)
		json__u64(json, NULL, is_constant);
	if (method.start) {
		json__u64(json, NULL, utf16_length(label->name, method.start));
		json__u64(json, NULL, utf16_length(label->name, method.end));
	}
	json__end_array(json);
}

static void write_labels(struct json *json, const struct flame_graph *graph)
{
	json__begin_array(json, "labels");
	TABLE_FOR_EACH(&graph->labels, i)
		write_label(json, graph, flame_graph__label(graph, (uint32_t)i));
	write_label(json, graph, &(struct flame_label){ FOLDED_KERNEL_NAME, FLAME_KERNEL, false });
	write_label(json, graph, &(struct flame_label){ FOLDED_KERNEL_NAME, FLAME_KERNEL, true });
	json__end_array(json);
}

static void write_idle(struct json *json, const struct flame_graph *graph,
		       const struct place *places)
{
	OWNED_MEM bool *is_idle = graph->caption.off_cpu ? stack_filter__find_idle(graph) : NULL;

	json__begin_array(json, "idle");
	for (size_t i = 0; is_idle && i < graph->nodes.count; i++)
		if (is_idle[places[i].node])
			json__u64(json, NULL, places[i].end);
	json__end_array(json);
}

/* Most nodes have no weight of their own, so these arrays hold a position, then a weight. */
static void write_weights(struct json *json, const char *key, const struct flame_graph *graph,
			  const struct place *places, enum flame_series series)
{
	json__begin_array(json, key);
	for (size_t i = 0; i < graph->nodes.count; i++) {
		double self = graph->nodes.items[places[i].node].self[series];

		if (self == 0)
			continue;
		json__u64(json, NULL, places[i].end);
		json__double(json, NULL, self);
	}
	json__end_array(json);
}

/* A stack is listed, with a count of levels, only if another frame than its last has its weight. */
static void write_credits(struct json *json, struct flame_roles *roles, const struct place *places,
			  bool of_waker)
{
	const struct flame_graph *graph = roles->graph;

	json__begin_array(json, of_waker ? "wakerCredits" : "ownCredits");
	for (size_t i = 0; i < graph->nodes.count; i++) {
		const double *self = graph->nodes.items[places[i].node].self;

		if (self[FLAME_MAIN] + self[FLAME_OTHER] == 0)
			continue;
		flame_roles__read(roles, places[i].node);

		size_t last = roles->boxes.count - 1, box = of_waker ? roles->waker : roles->own;

		if (box == (of_waker ? 0 : last))
			continue;
		json__u64(json, NULL, places[i].end);
		json__u64(json, NULL, last - box);
	}
	json__end_array(json);
}

/* The lengths of runs of boxes, outside the kernel and within it by turns. The last is open. */
static void write_kernel_runs(struct json *json, struct flame_roles *roles,
			      const struct place *places)
{
	const struct flame_graph *graph = roles->graph;
	size_t position = 0, start = 0;
	bool in_kernel = false;

	json__begin_array(json, "kernelRuns");
	for (size_t i = 0; i < graph->nodes.count; i++) {
		if (graph->nodes.items[places[i].node].first_child)
			continue;
		flame_roles__read(roles, places[i].node);
		for (; position <= places[i].end; position++) {
			size_t box = roles->boxes.count - 1 - (places[i].end - position);

			if (roles->boxes.items[box].in_kernel == in_kernel)
				continue;
			json__u64(json, NULL, position - start);
			start = position;
			in_kernel = !in_kernel;
		}
	}
	json__end_array(json);
}

static void write_roles(struct json *json, const struct flame_graph *graph,
			const struct place *places)
{
	struct flame_roles roles;

	flame_roles__init(&roles, graph);
	write_kernel_runs(json, &roles, places);
	write_credits(json, &roles, places, false);
	write_credits(json, &roles, places, true);
	flame_roles__done(&roles);
}

/* Millions of numbers would take a browser seconds to parse, so these are strings of digits. */
static void write_node_labels(struct json *json, const struct flame_graph *graph,
			      const struct place *places)
{
	static const char digits[] =
		"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
	char piece[4096];
	size_t width = 1, used = 0;

	while (graph->labels.count >> (DIGIT_BITS * width))
		width++;
	json__string(json, "digits", digits);
	json__u64(json, "labelDigits", width);
	json__begin_array(json, "nodeLabels");
	for (size_t i = 0; i < graph->nodes.count; i++) {
		uint32_t label = graph->nodes.items[places[i].node].label;
		const uint32_t *tail = flame_graph__tail(graph, places[i].node);

		do {
			for (size_t digit = width; digit-- > 0;)
				piece[used++] = digits[(label >> (DIGIT_BITS * digit)) %
						       (1U << DIGIT_BITS)];
			if (used + width < sizeof(piece) && (*tail || i + 1 < graph->nodes.count))
				continue;
			piece[used] = '\0';
			json__string(json, NULL, piece);
			used = 0;
		} while ((label = *tail++));
	}
	json__end_array(json);
}

static void write_nodes(struct json *json, const struct flame_graph *graph,
			const struct place *places)
{
	json__begin_array(json, "branches");
	for (size_t i = 1; i < graph->nodes.count; i++) {
		const struct place *before = &places[i - 1];
		uint32_t last_depth = before->depth + flame_graph__tail_length(graph, before->node);

		if (places[i].depth > last_depth)
			continue;
		json__u64(json, NULL, before->end + 1);
		json__u64(json, NULL, last_depth + 1 - places[i].depth);
	}
	json__end_array(json);

	write_node_labels(json, graph, places);
	write_weights(json, "main", graph, places, FLAME_MAIN);
	write_weights(json, "other", graph, places, FLAME_OTHER);
}

static void write_moments(struct json *json, const struct flame_graph *graph,
			  const struct place *places)
{
	OWNED_MEM uint32_t *position = mem__alloc(graph->nodes.count, sizeof(*position));

	for (uint32_t i = 0; i < graph->nodes.count; i++)
		position[places[i].node] = places[i].end;

	json__begin_object(json, "timeline");
	json__u64(json, "startMs", graph->start_ns / NSEC_PER_MSEC);
	json__u64(json, "slotNs", graph->slot_ns);
	json__u64(json, "slots", graph->slot_count);
	json__begin_array(json, "moments");
	VEC_FOR_EACH(&graph->moments, moment) {
		json__u64(json, NULL, position[moment->node]);
		json__u64(json, NULL, moment->slot);
		json__u64(json, NULL, moment->cpu);
		json__double(json, NULL, moment->weight);
	}
	json__end_array(json);
	json__begin_array(json, "waits");
	VEC_FOR_EACH(&graph->waits, wait) {
		json__u64(json, NULL, position[wait->node]);
		json__double(json, NULL, wait->from);
		json__double(json, NULL, wait->to);
		json__double(json, NULL, wait->weight);
	}
	json__end_array(json);
	json__end_object(json);
}

void flame_html__write(const struct flame_graph *graph, FILE *out)
{
	OWNED_MEM struct place *places = mem__alloc(graph->nodes.count, sizeof(*places));
	struct place at = { .node = FLAME_ROOT };
	struct json json;

	for (size_t i = 0; i < graph->nodes.count; i++) {
		at.end += flame_graph__tail_length(graph, at.node);
		places[i] = at;
		at.end++;
		at.node = flame_graph__next(graph, at.node, false, &at.depth);
	}

	page__begin(out, PAGE_FLAME_GRAPH, graph->caption.title);
	json = page__begin_data(out);
	write_caption(&json, &graph->caption);
	write_colors(&json, graph);
	write_labels(&json, graph);
	write_nodes(&json, graph, places);
	write_roles(&json, graph, places);
	write_idle(&json, graph, places);
	if (graph->slot_ns)
		write_moments(&json, graph, places);
	page__end(&json, PAGE_FLAME_GRAPH);
}

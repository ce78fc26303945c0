#include "libtrace/profile/flame_source.h"

#include <string.h>

#include "bpf/abi/stacks/time_tag.h"
#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/quantity.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/profile/flame_brief.h"
#include "libtrace/profile/stack_fields.h"

struct builder {
	struct flame_graph *graph;
	const struct stack_profile *profile;
	const struct stack_style *style;
	struct stack_fields fields;
	VEC(uint32_t) labels;		/* of the sample in hand */
	struct table label_by_frame[2]; /* the task's and the waker's */
};

static enum flame_kind field_kind(const struct stack_field *field)
{
	if (field->frame)
		return (enum flame_kind)field->frame->kind;
	if (field->role == STACK_FIELD_SERVICE)
		return FLAME_TASK;
	if (field->role != STACK_FIELD_TASK)
		return FLAME_SEPARATOR;
	return task_stacks__is_marker(field->task) ? FLAME_MARKER : FLAME_TASK;
}

static uint32_t new_label(struct builder *builder, const struct stack_field *field)
{
	OWNED_MEM char *text = stack_field__describe(field);

	text__make_printable(text);
	return flame_graph__add_label(builder->graph, text, field_kind(field), field->of_waker);
}

static uint32_t field_label(struct builder *builder, const struct stack_field *field)
{
	uint32_t *label;
	bool added;

	if (!field->frame)
		return new_label(builder, field);
	label = table__insert(&builder->label_by_frame[field->of_waker], &field->frame, &added);
	if (added)
		*label = new_label(builder, field);
	return *label;
}

static void add_long_wait(struct builder *builder, uint32_t node, uint32_t below,
			  const struct sample *sample)
{
	const struct stack_profile *profile = builder->profile;
	double weight = (double)sample->weight;
	double end_ns = (double)MIN(TIME_TAG_SLOT(sample->tag) * NSEC_PER_USEC,
				    profile->end_ns - profile->start_ns);

	VEC_PUSH(&builder->graph->waits,
		 (struct flame_wait){ node, below, MAX(end_ns - weight, 0) / TIME_TAG_SLOT_NS,
				      end_ns / TIME_TAG_SLOT_NS, weight });
}

static void add_moment(struct builder *builder, uint32_t node, const struct sample *sample)
{
	struct flame_graph *graph = builder->graph;
	uint64_t slot = TIME_TAG_SLOT(sample->tag);
	uint32_t cpu = TIME_TAG_CPU(sample->tag), below = flame_graph__tail_length(graph, node);
	double weight = (double)sample->weight;

	if (slot < TIME_TAG_FIRST_SLOT)
		return;
	if (cpu == TIME_TAG_WAIT_UNTIL) {
		add_long_wait(builder, node, below, sample);
		return;
	}
	/* A run overshoots its duration a little, which should not add a column to the map. */
	slot = MIN(slot - TIME_TAG_FIRST_SLOT, graph->slot_count - 1);
	if (cpu == TIME_TAG_WAIT_IN_SLOT)
		VEC_PUSH(&graph->waits, (struct flame_wait){ node, below, (double)slot,
							     (double)slot + 1, weight });
	else
		VEC_PUSH(&graph->moments,
			 (struct flame_moment){ node, (uint32_t)slot, cpu, below, weight });
}

static void add_sample(struct builder *builder, const struct sample *sample)
{
	const struct stack_profile *profile = builder->profile;
	bool divisor = profile->tag_use == STACK_TAG_EVENT && sample->tag;
	struct flame_graph *graph = builder->graph;

	builder->labels.count = 0;
	stack_fields__collect(&builder->fields, sample, profile->layout, builder->style);
	VEC_FOR_EACH(&builder->fields.list, field)
		if (!stack_field__is_hidden(field, profile->layout, builder->style))
			VEC_PUSH(&builder->labels, field_label(builder, field));
	VEC_PUSH(&builder->labels, 0);

	uint32_t node = flame_graph__add_stack(graph, builder->labels.items);

	graph->nodes.items[node].self[divisor ? FLAME_OTHER : FLAME_MAIN] += (double)sample->weight;
	if (profile->tag_use == STACK_TAG_TIME)
		add_moment(builder, node, sample);
}

char *flame_caption__describe_weight(const struct flame_caption *caption, double weight,
				     const char *unit)
{
	if (caption->unit_ns > 0)
		return mem__strdup(quantity__duration(weight * caption->unit_ns).text);
	return mem__printf("%s %s", quantity__count(weight).text, unit);
}

static const char *describe_weight(struct flame_graph *graph, double weight, const char *unit)
{
	OWNED_MEM char *text = flame_caption__describe_weight(&graph->caption, weight, unit);

	return flame_graph__printf(graph, "%s", text);
}

/* Such a stack has no width, even where its last frame still calls others, so the heading tells. */
static double weight_of_stacks_gone(const struct flame_graph *graph)
{
	double weight = 0;

	VEC_FOR_EACH(&graph->nodes, node)
		if (node->self[FLAME_MAIN] == 0)
			weight += node->self[FLAME_OTHER];
	return weight;
}

void flame_source__add_totals(struct flame_graph *graph)
{
	const struct flame_caption *caption = &graph->caption;
	const double *total = graph->nodes.items[FLAME_ROOT].total;
	const char *main = describe_weight(graph, total[FLAME_MAIN], caption->unit);
	double gone;

	if (caption->comparison == FLAME_PLAIN) {
		flame_graph__add_fact(graph, "total", main);
	} else if (caption->comparison == FLAME_RATIO) {
		flame_graph__add_fact(graph, "width", main);
		flame_graph__add_fact(
			graph, "divided by",
			describe_weight(graph, total[FLAME_OTHER], caption->series[FLAME_OTHER]));
	} else {
		gone = weight_of_stacks_gone(graph);
		flame_graph__add_fact(graph, "before",
				      flame_graph__printf(graph, "%s, %s",
							  caption->series[FLAME_OTHER],
							  describe_weight(graph, total[FLAME_OTHER],
									  caption->unit)));
		flame_graph__add_fact(
			graph, "after",
			flame_graph__printf(graph, "%s, %s", caption->series[FLAME_MAIN], main));
		flame_graph__add_fact(
			graph, "in stacks that are gone",
			flame_graph__printf(graph, "%s of before",
					    quantity__share(gone, total[FLAME_OTHER]).text));
	}
}

const char *flame_source__title_of_waits(const char *event)
{
	if (strcmp(event, STACK_EVENT_WALL) == 0)
		return "Wall-clock flame graph";
	return strcmp(event, STACK_EVENT_CRITICAL) == 0 ? "Critical-path flame graph" : NULL;
}

static void name_graph(struct flame_graph *graph, const struct stack_profile *profile)
{
	static const char *const titles[] = {
		[STACK_LAYOUT_SAMPLES] = "CPU flame graph",
		[STACK_LAYOUT_WAITS] = "Off-CPU flame graph",
		[STACK_LAYOUT_WAKER] = "Wake-up flame graph",
		[STACK_LAYOUT_CHAIN] = "Off-CPU and wake-up chain graph",
		[STACK_LAYOUT_EVENTS] = "Flame graph",
	};
	struct flame_caption *caption = &graph->caption;
	const char *event = flame_graph__printf(graph, "%s", profile->event ?: "events");

	caption->title = titles[profile->layout];
	if (profile->unit == STACK_UNIT_NS) {
		caption->unit = "ns";
		caption->unit_ns = 1;
		caption->off_cpu = true;
		caption->title = flame_source__title_of_waits(event) ?: caption->title;
	} else if (profile->unit == STACK_UNIT_BYTES) {
		caption->unit = "bytes";
	} else if (profile->unit == STACK_UNIT_EVENTS) {
		caption->unit = profile->layout == STACK_LAYOUT_SAMPLES ? event : "events";
		caption->title = flame_graph__printf(graph, "Flame graph of %s", event);
	}
	if (profile->tag_use == STACK_TAG_EVENT) {
		caption->comparison = FLAME_RATIO;
		caption->series[FLAME_MAIN] = event;
		caption->series[FLAME_OTHER] =
			flame_graph__printf(graph, "%s", profile->divisor_event);
		caption->title =
			flame_graph__printf(graph, "Flame graph of %s, coloured by %s / %s", event,
					    event, profile->divisor_event);
	}
}

static void add_text_fact(struct flame_graph *graph, const char *name, const char *value)
{
	if (value)
		flame_graph__add_fact(graph, name, flame_graph__printf(graph, "%s", value));
}

static void add_facts(struct flame_graph *graph, const struct stack_profile *profile,
		      uint64_t duration_ns)
{
	const double *totals = graph->nodes.items[FLAME_ROOT].total;
	double total = totals[FLAME_MAIN] + totals[FLAME_OTHER] + (double)profile->dropped;
	char start[TIMESTAMP_SIZE];

	add_text_fact(graph, "host", profile->host);
	add_text_fact(graph, "command", profile->command_line);
	timestamp__rfc3339(profile->start_ns, start);
	flame_graph__add_fact(graph, "time",
			      flame_graph__printf(graph, "%.10s %.8s UTC, for %s", start,
						  start + 11,
						  quantity__duration((double)duration_ns).text));
	flame_source__add_totals(graph);
	add_text_fact(graph, FLAME_FACT_DROPPED, profile->dropped_shares);
	add_text_fact(graph, "lost", quantity__share((double)profile->lost, total).text);
	if (profile->sampled || profile->unit == STACK_UNIT_NS)
		add_text_fact(graph, "sampled",
			      quantity__share((double)profile->sampled, total).text);
	add_text_fact(graph, "truncated", quantity__share((double)profile->truncated, total).text);
}

struct flame_graph *flame_source__from_profile(const struct stack_profile *profile,
					       const struct stack_style *style)
{
	uint64_t duration_ns = profile->end_ns - MIN(profile->start_ns, profile->end_ns);
	struct flame_graph *graph = flame_graph__new();
	struct builder builder = {
		.graph = graph,
		.profile = profile,
		.style = style,
		.label_by_frame = { TABLE_OF(void *, uint32_t), TABLE_OF(void *, uint32_t) },
	};

	if (profile->tag_use == STACK_TAG_TIME) {
		graph->start_ns = profile->start_ns;
		graph->slot_ns = TIME_TAG_SLOT_NS;
		graph->slot_count = MAX(duration_ns / TIME_TAG_SLOT_NS, 1);
	}
	for (size_t i = 0; i < profile->count; i++) {
		struct sample sample = stack_profile__sample(profile, i);

		if (sample.weight)
			add_sample(&builder, &sample);
	}
	stack_fields__done(&builder.fields);
	VEC_DONE(&builder.labels);
	table__done(&builder.label_by_frame[0]);
	table__done(&builder.label_by_frame[1]);

	flame_graph__finish(graph);
	name_graph(graph, profile);
	add_facts(graph, profile, duration_ns);
	return graph;
}

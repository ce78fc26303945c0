#include "libtrace/profile/top_table.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/io/quantity.h"

#define MODULE_COLUMNS 20
/* In a narrower window the function's name needs the room more. */
#define MIN_COLUMNS_FOR_MODULE 72

struct function_key {
	const char *name, *module;
};

struct function {
	struct top_weight self, total;
	uint64_t last_stack; /* so that recursion counts once */
};

struct row {
	const struct function_key *key;
	uint64_t self, total, rank;
};

void top_table__init(struct top_table *top)
{
	*top = (struct top_table){ .functions = TABLE_OF(struct function_key, struct function) };
}

void top_table__done(struct top_table *top)
{
	table__done(&top->functions);
	pool__done(&top->names);
	stack_fields__done(&top->fields);
	VEC_DONE(&top->counted);
}

static void add_weight(const struct top_table *top, struct top_weight *sum, uint64_t weight)
{
	sum->recent[top->updates % TOP_RECENT_UPDATES] += weight;
	sum->in_all += weight;
}

static uint64_t top_weight__of(const struct top_weight *weight, struct top_choice choice)
{
	uint64_t recent = 0;

	for (size_t i = 0; i < TOP_RECENT_UPDATES; i++)
		recent += weight->recent[i];
	return choice.recent ? recent : weight->in_all;
}

static void add_stack(struct top_table *top, const struct sample *sample, uint64_t weight)
{
	const struct stack_style plain = {};
	size_t count;

	stack_fields__collect(&top->fields, sample, STACK_LAYOUT_SAMPLES, &plain);
	count = top->fields.list.count;
	top->stacks++;
	add_weight(top, &top->total, weight);

	/* The thread's name is a row only for a stack with no frames. */
	for (size_t i = count > 1; i < count; i++) {
		const struct stack_field *field = &top->fields.list.items[i];
		const struct frame_module *module = field->frame ? field->frame->module : NULL;
		OWNED_MEM char *name = stack_field__function(field);
		struct function_key key = { pool__string(&top->names, name),
					    pool__string(&top->names, module ? module->name : "") };
		struct function *function = table__insert(&top->functions, &key, NULL);

		if (function->last_stack != top->stacks)
			add_weight(top, &function->total, weight);
		function->last_stack = top->stacks;
		if (i + 1 == count)
			add_weight(top, &function->self, weight);
	}
}

static void start_update(struct top_table *top)
{
	size_t oldest = ++top->updates % TOP_RECENT_UPDATES;

	top->total.recent[oldest] = top->lost.recent[oldest] = 0;
	TABLE_FOR_EACH(&top->functions, i) {
		struct function *function = table__value(&top->functions, i);

		function->self.recent[oldest] = function->total.recent[oldest] = 0;
	}
}

void top_table__update(struct top_table *top, const struct stack_profile *profile)
{
	size_t count = profile->count - (profile->lost > 0);
	uint64_t newly_lost = profile->lost - top->counted_loss;

	start_update(top);
	while (top->counted.count < count)
		VEC_PUSH(&top->counted, 0);
	for (size_t i = 0; i < count; i++) {
		struct sample sample = stack_profile__sample(profile, i);

		if (sample.weight > top->counted.items[i])
			add_stack(top, &sample, sample.weight - top->counted.items[i]);
		top->counted.items[i] = sample.weight;
	}
	if (newly_lost) {
		struct sample lost = stack_profile__sample(profile, count);

		add_stack(top, &lost, newly_lost);
	}
	add_weight(top, &top->lost, newly_lost);
	top->counted_loss = profile->lost;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return COMPARE(b->total.in_all, a->total.in_all);
}

static void forget_light_functions(struct top_table *top)
{
	struct table old = top->functions;
	struct pool names = {};

	table__sort(&old, heaviest_first);
	top->functions = TABLE_OF(struct function_key, struct function);
	TABLE_FOR_EACH(&old, i) {
		const struct function_key *old_key = table__key(&old, i);
		const struct function *function = table__value(&old, i);

		if (i >= TOP_KEPT_FUNCTIONS &&
		    !top_weight__of(&function->total, (struct top_choice){ .recent = true }))
			continue;

		struct function_key key = { pool__string(&names, old_key->name),
					    pool__string(&names, old_key->module) };

		*(struct function *)table__insert(&top->functions, &key, NULL) = *function;
	}
	table__done(&old);
	pool__done(&top->names);
	top->names = names;
	top->kept_functions = top->functions.count;
}

void top_table__restart(struct top_table *top)
{
	if (top->functions.count >= 2 * MAX(top->kept_functions, TOP_KEPT_FUNCTIONS))
		forget_light_functions(top);
	top->counted.count = 0;
	top->counted_loss = 0;
}

void top_table__write_totals(const struct top_table *top, struct top_choice choice,
			     const struct stack_profile *kind, FILE *out)
{
	double total = (double)top_weight__of(&top->total, choice);

	fprintf(out, "%s %s, %s lost", quantity__count(total).text,
		kind->unit == STACK_UNIT_SAMPLES ? "samples" : kind->event,
		quantity__share((double)top_weight__of(&top->lost, choice), total).text);
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	if (a->rank != b->rank)
		return COMPARE(b->rank, a->rank);
	return COMPARE(b->self + b->total, a->self + a->total)
		       ?: strcmp(a->key->name, b->key->name);
}

static void write_line(FILE *out, size_t max_columns, const char *self, const char *total,
		       const struct function_key *key)
{
	OWNED_MEM char *line = NULL;
	size_t length = 0;
	uint32_t character;

	if (max_columns >= MIN_COLUMNS_FOR_MODULE)
		line = mem__printf("%7s %7s  %-*.*s  %s", self, total, MODULE_COLUMNS,
				   MODULE_COLUMNS, key->module, key->name);
	else
		line = mem__printf("%7s %7s  %s", self, total, key->name);
	text__make_printable(line);
	for (size_t column = 0; column < max_columns && line[length]; column++)
		length += text__decode(line + length, &character);
	fprintf(out, "%.*s\n", (int)length, line);
}

void top_table__write(const struct top_table *top, struct top_choice choice, size_t max_lines,
		      size_t max_columns, FILE *out)
{
	static const struct function_key heading = { "FUNCTION", "MODULE" };
	double whole = (double)top_weight__of(&top->total, choice);
	OWNED_VEC VEC(struct row) rows = {};

	TABLE_FOR_EACH(&top->functions, i) {
		const struct function *function = table__value(&top->functions, i);
		struct row row = { .key = table__key(&top->functions, i),
				   .self = top_weight__of(&function->self, choice),
				   .total = top_weight__of(&function->total, choice) };

		row.rank = choice.by_total ? row.total : row.self;
		if (row.total)
			VEC_PUSH(&rows, row);
	}
	VEC_SORT(&rows, compare_rows);

	if (max_lines)
		write_line(out, max_columns, "SELF", "TOTAL", &heading);
	for (size_t i = 0; i < rows.count && i + 1 < max_lines; i++)
		write_line(out, max_columns,
			   quantity__share((double)rows.items[i].self, whole).text,
			   quantity__share((double)rows.items[i].total, whole).text,
			   rows.items[i].key);
}

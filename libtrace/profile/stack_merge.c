#include "libtrace/profile/stack_merge.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"

/*
 * A stack is kept as the numbers of its texts, from 1, and then a 0. Each is in groups of seven
 * bits, so that most take a byte or two where a pointer would take eight.
 */
#define MORE 0x80

struct merger {
	struct stack_merge *merge;
	enum stack_layout layout;
	const struct stack_style *style;
	stack_field_renderer *render;
	struct table number_by_frame;
	struct table index_by_fields;
	struct stack_fields fields;
	VEC(uint8_t) packed;
};

static void pack(struct merger *merger, size_t number)
{
	for (; number >= MORE; number /= MORE)
		VEC_PUSH(&merger->packed, MORE | number % MORE);
	VEC_PUSH(&merger->packed, number);
}

/* NULL at the end. */
static const char *unpack(const struct stack_merge *merge, const uint8_t **cursor)
{
	size_t number = 0, scale = 1;

	do {
		number += **cursor % MORE * scale;
		scale *= MORE;
	} while (*(*cursor)++ & MORE);
	return number ? *(const char *const *)table__key(&merge->texts, number - 1) : NULL;
}

static size_t render_field(struct merger *merger, const struct stack_field *field)
{
	OWNED_MEM char *text = merger->render(field, merger->layout, merger->style);
	const char *kept = pool__string(&merger->merge->pool, text);
	size_t *number = table__insert(&merger->merge->texts, &kept, NULL);

	if (!*number)
		*number = merger->merge->texts.count;
	return *number;
}

static size_t field_number(struct merger *merger, const struct stack_field *field)
{
	size_t *known;

	if (field->role != STACK_FIELD_FRAME)
		return render_field(merger, field);
	known = table__insert(&merger->number_by_frame, &field->frame, NULL);
	if (!*known)
		*known = render_field(merger, field);
	return *known;
}

static void add_sample(struct merger *merger, const struct sample *sample)
{
	struct merged_stack stack = { .sample = sample };
	size_t *index;
	bool added;

	stack_fields__collect(&merger->fields, sample, merger->layout, merger->style);
	merger->packed.count = 0;
	VEC_FOR_EACH(&merger->fields.list, field)
		pack(merger, field_number(merger, field));

	/* The pool adds the 0. */
	stack.fields =
		pool__intern(&merger->merge->pool, merger->packed.items, merger->packed.count);
	index = table__insert(&merger->index_by_fields, &stack.fields, &added);
	if (added) {
		*index = merger->merge->stacks.count;
		VEC_PUSH(&merger->merge->stacks, stack);
	}
	merger->merge->stacks.items[*index].weight += sample->weight;
}

/* Ties go by name, so that the output does not depend on the order of the samples. */
static int compare_stacks(const void *left, const void *right, void *merge)
{
	const struct merged_stack *a = left, *b = right;
	size_t same = 0;

	if (a->weight != b->weight)
		return COMPARE(a->weight, b->weight);
	for (size_t i = 0; a->fields[i] && a->fields[i] == b->fields[i]; i++) {
		if (!(a->fields[i] & MORE))
			same = i + 1;
	}

	const char *a_text = unpack(merge, &(const uint8_t *){ a->fields + same });
	const char *b_text = unpack(merge, &(const uint8_t *){ b->fields + same });

	return a_text && b_text ? strcmp(a_text, b_text) : COMPARE(!!a_text, !!b_text);
}

void stack_merge__init(struct stack_merge *merge, const struct stack_profile *profile,
		       const struct stack_style *style, stack_field_renderer *render)
{
	struct merger merger = {
		.merge = merge,
		.layout = profile->layout,
		.style = style,
		.render = render,
		.number_by_frame = TABLE_OF(void *, size_t),
		.index_by_fields = TABLE_OF(void *, size_t),
	};

	*merge = (struct stack_merge){ .texts = TABLE_OF(void *, size_t) };
	for (size_t i = 0; i < profile->count; i++)
		if (profile->samples[i].weight)
			add_sample(&merger, &profile->samples[i]);
	table__done(&merger.number_by_frame);
	table__done(&merger.index_by_fields);
	stack_fields__done(&merger.fields);
	VEC_DONE(&merger.packed);

	if (merge->stacks.count)
		qsort_r(merge->stacks.items, merge->stacks.count, sizeof(*merge->stacks.items),
			compare_stacks, merge);
}

const char *const *stack_merge__texts(struct stack_merge *merge, const struct merged_stack *stack,
				      size_t *ret_count)
{
	const uint8_t *cursor = stack->fields;

	merge->unpacked.count = 0;
	for (const char *text; (text = unpack(merge, &cursor));)
		VEC_PUSH(&merge->unpacked, text);
	*ret_count = merge->unpacked.count;
	return merge->unpacked.items;
}

void stack_merge__done(struct stack_merge *merge)
{
	VEC_DONE(&merge->stacks);
	VEC_DONE(&merge->unpacked);
	table__done(&merge->texts);
	pool__done(&merge->pool);
}

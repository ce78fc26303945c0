#include "libtrace/profile/stack_merge.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/varint.h"

/* A stack is kept as the numbers of its texts, from 1, and then a 0, all as varints. */
struct merger {
	struct stack_merge *merge;
	enum stack_layout layout;
	const struct stack_style *style;
	stack_field_renderer *render;
	struct table number_by_frame;
	struct stack_fields fields;
	VEC(uint8_t) packed;
};

/* NULL at the end. */
static const char *unpack(const struct stack_merge *merge, const uint8_t **cursor)
{
	size_t number = varint__read(cursor);

	return number ? merge->texts.items[number - 1] : NULL;
}

static size_t render_field(struct merger *merger, const struct stack_field *field)
{
	struct stack_merge *merge = merger->merge;
	OWNED_MEM char *text = merger->render(field, merger->layout, merger->style);
	const char *kept = pool__string(&merge->pooled_texts, text);

	if (pool__index(kept) == merge->texts.count)
		VEC_PUSH(&merge->texts, kept);
	return pool__index(kept) + 1;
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

static void add_sample(struct merger *merger, const struct sample *sample, size_t index)
{
	struct stack_merge *merge = merger->merge;

	stack_fields__collect(&merger->fields, sample, merger->layout, merger->style);
	VEC_RESERVE(&merger->packed, merger->fields.list.count * VARINT_MAX_BYTES);

	uint8_t *start = merger->packed.items, *end = start;

	VEC_FOR_EACH(&merger->fields.list, field)
		end = varint__write(end, field_number(merger, field));

	/* The pool adds the 0. */
	const uint8_t *fields = pool__intern(&merge->packed, start, end - start);

	if (pool__index(fields) == merge->stacks.count)
		VEC_PUSH(&merge->stacks, (struct merged_stack){ fields, .sample = index });
	merge->stacks.items[pool__index(fields)].weight += sample->weight;
}

/* Ties go by name, so that the output does not depend on the order of the samples. */
static int compare_stacks(const void *left, const void *right, void *merge)
{
	const struct merged_stack *a = left, *b = right;
	size_t same = 0;

	if (a->weight != b->weight)
		return COMPARE(a->weight, b->weight);
	for (size_t i = 0; a->fields[i] && a->fields[i] == b->fields[i]; i++) {
		if (!(a->fields[i] & VARINT_MORE))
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
	};

	*merge = (struct stack_merge){};
	for (size_t i = 0; i < profile->count; i++) {
		struct sample sample = stack_profile__sample(profile, i);

		if (sample.weight)
			add_sample(&merger, &sample, i);
	}
	table__done(&merger.number_by_frame);
	pool__seal(&merge->packed);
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
	VEC_DONE(&merge->texts);
	pool__done(&merge->pooled_texts);
	pool__done(&merge->packed);
}

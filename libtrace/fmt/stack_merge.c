#include "libtrace/fmt/stack_merge.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"

struct merger {
	struct stack_merge *merge;
	enum stack_layout layout;
	const struct stack_style *style;
	stack_field_renderer *render;
	struct table text_by_frame;
	struct table index_by_texts;
	struct stack_fields fields;
	VEC(const char *) texts;
};

static const char *render_field(struct merger *merger, const struct stack_field *field)
{
	OWNED_MEM char *text = merger->render(field, merger->layout, merger->style);

	return pool__string(&merger->merge->pool, text);
}

static const char *field_text(struct merger *merger, const struct stack_field *field)
{
	const char **known;

	if (field->role != STACK_FIELD_FRAME)
		return render_field(merger, field);
	known = table__insert(&merger->text_by_frame, &field->frame, NULL);
	if (!*known)
		*known = render_field(merger, field);
	return *known;
}

static void add_record(struct merger *merger, const struct stack_record *record)
{
	struct merged_stack stack = { .record = record };
	size_t *index;
	bool added;

	stack_fields__collect(&merger->fields, record, merger->layout, merger->style);
	merger->texts.count = 0;
	VEC_FOR_EACH(&merger->fields.list, field)
		VEC_PUSH(&merger->texts, field_text(merger, field));

	stack.count = merger->texts.count;
	stack.texts = pool__intern(&merger->merge->pool, merger->texts.items,
				   stack.count * sizeof(*stack.texts));
	index = table__insert(&merger->index_by_texts, &stack.texts, &added);
	if (added) {
		*index = merger->merge->stacks.count;
		VEC_PUSH(&merger->merge->stacks, stack);
	}
	merger->merge->stacks.items[*index].weight += record->weight;
}

/* Ties go by name, so that the output does not depend on the order of the records. */
static int compare_stacks(const void *left, const void *right)
{
	const struct merged_stack *a = left, *b = right;

	if (a->weight != b->weight)
		return COMPARE(a->weight, b->weight);
	for (size_t i = 0; i < a->count && i < b->count; i++)
		if (a->texts[i] != b->texts[i])
			return strcmp(a->texts[i], b->texts[i]);
	return COMPARE(a->count, b->count);
}

void stack_merge__init(struct stack_merge *merge, const struct stack_profile *profile,
		       const struct stack_style *style, stack_field_renderer *render)
{
	struct merger merger = {
		.merge = merge,
		.layout = profile->layout,
		.style = style,
		.render = render,
		.text_by_frame = TABLE_OF(void *, const char *),
		.index_by_texts = TABLE_OF(void *, size_t),
	};

	*merge = (struct stack_merge){};
	for (size_t i = 0; i < profile->count; i++)
		if (profile->records[i].weight)
			add_record(&merger, &profile->records[i]);
	VEC_SORT(&merge->stacks, compare_stacks);

	table__done(&merger.text_by_frame);
	table__done(&merger.index_by_texts);
	stack_fields__done(&merger.fields);
	VEC_DONE(&merger.texts);
}

void stack_merge__done(struct stack_merge *merge)
{
	VEC_DONE(&merge->stacks);
	pool__done(&merge->pool);
}

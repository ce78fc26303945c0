#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/profile/top_table.h"
#include "tests/unit/unit.h"

#define ALONE(...)                                                                                 \
	.hops = 1, .tasks = &(struct task_stacks)                                                  \
	{                                                                                          \
		__VA_ARGS__                                                                        \
	}

static const struct frame walk = { .name = "walk" }, leaf = { .name = "leaf\x1b[2Jééé" };

static void assert_table(const struct top_table *top, struct top_choice choice, const char *rows)
{
	OWNED_MEM char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	top_table__write(top, choice, 4, 26, out);
	fclose(out);
	assert_string_equal(strchr(text, '\n') + 1, rows);
}

static void recursion_loss_and_age(void **state)
{
	OWNED_MEM struct stack *stack = mem__alloc(1, sizeof(*stack) + 3 * sizeof(void *));
	struct sample samples[] = {
		{ ALONE("app", 1, 1, NULL, stack), .weight = 90 },
		{ ALONE(.comm = "[lost]"), .weight = 10 },
		{ ALONE(.comm = "[lost]"), .weight = 10 },
	};
	struct stack_profile profile = { .samples = samples, .count = 2, .lost = 10 };
	struct top_choice recent = { .recent = true }, in_all = {};
	struct top_table top;

	stack->count = 3;
	stack->frames[0] = &leaf;
	stack->frames[1] = stack->frames[2] = &walk;
	top_table__init(&top);
	top_table__update(&top, &profile);
	assert_table(&top, recent,
		     " 90.00%  90.00%  leaf?[2Jé\n"
		     " 10.00%  10.00%  [lost]\n"
		     "  0.00%  90.00%  walk\n");

	/* A new sample takes the place where the loss was, and the first ones grow old. */
	samples[1] = (struct sample){ ALONE(.comm = "idler", .tgid = 2), .weight = 100 };
	profile.count = 3;
	for (int i = 0; i < TOP_RECENT_UPDATES; i++)
		top_table__update(&top, &profile);
	assert_table(&top, recent, "100.00% 100.00%  idler\n");
	assert_table(&top, in_all,
		     " 50.00%  50.00%  idler\n"
		     " 45.00%  45.00%  leaf?[2Jé\n"
		     "  5.00%   5.00%  [lost]\n");

	/* After a restart the same weights are new ones. */
	top_table__restart(&top);
	top_table__update(&top, &profile);
	assert_int_equal(top.total.in_all, 400);
	assert_int_equal(top.lost.in_all, 20);
	top_table__done(&top);
}

static void names_are_bounded_and_the_heaviest_stay(void **state)
{
	struct top_table top;
	char name[32] = "heavy";
	struct sample sample = { ALONE(.comm = name, .tgid = 1), .weight = 9 * TOP_KEPT_FUNCTIONS };
	struct sample *samples = mem__alloc(TOP_KEPT_FUNCTIONS / 4, sizeof(*samples));
	struct task_stacks *tasks = mem__alloc(TOP_KEPT_FUNCTIONS / 4, sizeof(*tasks));

	top_table__init(&top);
	top_table__update(&top, &(struct stack_profile){ .samples = &sample, .count = 1 });
	for (size_t update = 0; update < 36; update++) {
		struct pool names = {};

		top_table__restart(&top);
		for (size_t i = 0; i < TOP_KEPT_FUNCTIONS / 4; i++) {
			snprintf(name, sizeof(name), "%zu_%zu", update, i);
			tasks[i] = (struct task_stacks){ .comm = pool__string(&names, name) };
			samples[i] = (struct sample){ .weight = 1, .hops = 1, .tasks = &tasks[i] };
		}
		top_table__update(&top, &(struct stack_profile){ .samples = samples,
								 .count = TOP_KEPT_FUNCTIONS / 4 });
		pool__done(&names);
		assert_true(top.functions.count < 5 * TOP_KEPT_FUNCTIONS);
	}

	OWNED_MEM char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	top_table__write(&top, (struct top_choice){}, 2, 26, out);
	fclose(out);
	assert_non_null(strstr(text, " 50.00%  50.00%  heavy\n"));
	top_table__done(&top);
	free(samples);
	free(tasks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recursion_loss_and_age),
		cmocka_unit_test(names_are_bounded_and_the_heaviest_stay),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

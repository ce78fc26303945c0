/* What bounds whyslow's page in a long run, and which spans its filters keep. */
#include "tests/unit/unit.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/path/span_filter.h"
#include "libtrace/path/span_output.h"
#include "tests/unit/scratch.h"

#define MS 1000000

static struct span span_of(struct piece *pieces, size_t count)
{
	return (struct span){ .trigger.end_ns = pieces[count - 1].end_ns,
			      .wall_end_ns = 1ULL << 60,
			      .title = "GET :80",
			      .stands_for = 1,
			      .path.pieces = { pieces, count, count },
			      .stacks = TABLE_OF(const struct record *, struct task_stacks) };
}

/* Spans of 1 to `count` ms, in a shuffled order, whose one frame has a name of that size. */
static void write_page(unsigned int count, size_t name_size)
{
	const struct writer *writer = span_writers;
	OWNED(output) *output = NULL;
	OWNED_MEM char *name = memset(mem__alloc(1, name_size + 1), 'f', name_size);
	OWNED_MEM struct stack *stack = mem__alloc(1, sizeof(*stack) + sizeof(void *));
	struct frame frame = { .name = name };
	struct span_summary summary = { "requests", .causes = CAUSES_EMPTY };
	struct stack_profile profile = { .host = "", .command_line = "" };
	struct record record = {};

	while (writer->format != FORMAT_HTML)
		writer++;
	stack->frames[stack->count++] = &frame;
	assert_int_equal(output__open("slow.html", writer, 0, &output), 0);
	for (uint64_t i = 0; i < count; i++) {
		struct piece piece = { .end_ns = (i * 7 % count + 1) * MS, .stack = &record };
		struct span span = span_of(&piece, 1);

		*(struct task_stacks *)table__insert(&span.stacks, &piece.stack, NULL) =
			(struct task_stacks){ .user = stack };
		assert_int_equal(output__write(output, &(struct span_report){ .span = &span }), 0);
		table__done(&span.stacks);
	}
	assert_int_equal(
		output__write(output,
			      &(struct span_report){
				      .summary = &summary,
				      .stacks = &(struct stack_output){ .profile = &profile } }),
		0);
	assert_int_equal(output__commit(output), 0);
}

static void a_long_run_keeps_the_slowest_and_says_so(void **state)
{
	write_page(1500, 1);
	assert_string_equal(
		scratch__shell("grep -o 'the list has[^;]*;[^,]*' slow.html | tr -d '\\n'"),
		"the list has only the slowest 1000 of 1500 spans; "
		"the others took 500 ms or less");
	scratch__shell(
		"seq 501 1500 > wanted; sed -n 's/.*\"ns\":\\([0-9]*\\)000000,\"outcome.*/\\1/p' "
		"slow.html | sort -n | cmp - wanted");
}

static void huge_names_do_not_make_a_huge_page(void **state)
{
	write_page(20, 300000);
	scratch__shell("grep -q 'only the slowest 13 of 20' slow.html; "
		       "test $(wc -c < slow.html) -lt 8500000");
}

static bool keeps(const char *focus, const char *ignore, enum piece_state state, uint64_t ms)
{
	struct piece pieces[] = { { 0, ms * MS, "store", .state = state },
				  { ms * MS, 100ULL * MS, .comm = "web" } };
	struct span span = span_of(pieces, ARRAY_SIZE(pieces));
	struct stack_style style = { .filter = { .focus.words = { &focus, !!focus, 1 },
						 .ignore.words = { &ignore, !!ignore, 1 } } };

	return span_filter__keeps(&(struct span_filter){}, &style, &span, 1);
}

static void a_filter_goes_by_the_share_of_time(void **state)
{
	assert_false(keeps("store", NULL, PIECE_DISK, 9));
	assert_true(keeps("store", NULL, PIECE_DISK, 10));
	assert_true(keeps(NULL, "disk", PIECE_DISK, 50));
	assert_false(keeps(NULL, "disk", PIECE_DISK, 51));
	assert_false(keeps(NULL, "GET *", PIECE_DISK, 1));
	/* What is not known may be what was asked for. */
	assert_true(keeps("other", NULL, PIECE_UNKNOWN, 10));
	assert_true(keeps(NULL, "other", PIECE_UNKNOWN, 90));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_run_keeps_the_slowest_and_says_so),
		cmocka_unit_test(huge_names_do_not_make_a_huge_page),
		cmocka_unit_test(a_filter_goes_by_the_share_of_time),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}

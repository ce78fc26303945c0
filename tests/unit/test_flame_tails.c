/* A graph whose lone boxes are tails must be drawn just as one with a node for each. */
#include <string.h>

#include "libtrace/profile/flame_picture.h"
#include "tests/unit/unit.h"

#define STACKS 300
#define MAX_DEPTH 9

/* Few names, so that stacks repeat, end within one another, and part at every depth. */
static struct flame_graph *random_graph(unsigned int seed, bool has_tails)
{
	static const char *const names[] = { "main", "serve", "epoll_wait" };
	struct flame_graph *graph = flame_graph__new();

	graph->caption.off_cpu = true;
	graph->caption.inverted = seed % 2;
	graph->caption.reversed = seed % 3 == 0;
	graph->slot_ns = graph->slot_count = STACKS;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		flame_graph__add_label(graph, names[i], FLAME_NATIVE, false);
	for (uint32_t i = 0; i < STACKS; i++) {
		uint32_t labels[MAX_DEPTH + 1] = {}, node = FLAME_ROOT;

		for (int depth = rand_r(&seed) % (MAX_DEPTH + 1); depth-- > 0;)
			labels[depth] =
				rand_r(&seed) % 2 ? 1 : 1 + rand_r(&seed) % ARRAY_SIZE(names);
		if (has_tails)
			node = flame_graph__add_stack(graph, labels);
		for (const uint32_t *label = labels; !has_tails && *label; label++)
			node = flame_graph__child(graph, node, *label);

		uint32_t below = flame_graph__tail_length(graph, node);

		graph->nodes.items[node].self[FLAME_MAIN] += 100 + i;
		VEC_PUSH(&graph->moments, (struct flame_moment){ node, i, 0, below, 100 });
		VEC_PUSH(&graph->waits, (struct flame_wait){ node, below, i, i + 1, i });
	}
	flame_graph__finish(graph);
	return graph;
}

static char *drawn(const struct flame_graph *graph)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	flame_svg__write(graph, out);
	flame_html__write(graph, out);
	fclose(out);
	return text;
}

static void tails_change_no_picture(void **state)
{
	for (unsigned int seed = 0; seed < 6; seed++) {
		OWNED(flame_graph) *plain = random_graph(seed, false);
		OWNED(flame_graph) *tailed = random_graph(seed, true);
		OWNED_MEM char *expected = drawn(plain);
		OWNED_MEM char *found = drawn(tailed);

		assert_true(tailed->nodes.count < plain->nodes.count);
		assert_true(strcmp(found, expected) == 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(tails_change_no_picture) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}

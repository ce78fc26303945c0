/* Saved stacks, read as a comparison and drawn: no weight goes missing and no markup gets out. */
// seeds: tests/samples/stacks/cpu.folded tests/samples/stacks/chain.folded
#include <assert.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libtrace/profile/read/formats.h"
#include "libtrace/profile/flame_picture.h"
#include "libtrace/profile/flame_source.h"

static void read_part(struct flame_graph *graph, enum flame_series series, const uint8_t *data,
		      size_t size)
{
	struct stack_reader reader = { .graph = graph, .series = series };
	int fd = memfd_create("stacks", 0);
	ssize_t written = pwrite(fd, data, size, 0);

	assert(written == (ssize_t)size);
	any_format__read(&reader, fd);
}

static void draw(const struct flame_graph *graph, void (*write)(const struct flame_graph *, FILE *))
{
	OWNED_MEM char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	write(graph, out);
	fclose(out);
	assert(strlen(text) == size && !strchr(text, '\x1b') && !strstr(text, "<img"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(flame_graph) *graph = flame_graph__new();
	OWNED(flame_graph) *reversed = NULL;
	double total;

	read_part(graph, FLAME_MAIN, data, size);
	read_part(graph, FLAME_OTHER, data + size / 2, size - size / 2);
	flame_graph__finish(graph);
	reversed = flame_graph__reverse(graph);
	total = graph->nodes.items[FLAME_ROOT].total[FLAME_MAIN];
	assert(fabs(reversed->nodes.items[FLAME_ROOT].total[FLAME_MAIN] - total) <= total * 1e-9);

	graph->caption.comparison = size % 3;
	graph->caption.series[FLAME_MAIN] = graph->caption.series[FLAME_OTHER] = "name";
	graph->caption.unit_ns = (double)(size % 2);
	flame_source__add_totals(graph);
	flame_graph__normalize(graph);
	draw(graph, flame_svg__write);
	draw(graph, flame_html__write);
	return 0;
}

#include "libtrace/profile/flame_brief.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/quantity.h"
#include "libtrace/io/terminal.h"
#include "libtrace/profile/flame_roles.h"
#include "libtrace/profile/flame_source.h"

#define PAGE ((struct terminal_size){ .columns = 120, .rows = 60 })
#define MIN_COLUMNS 40U
#define MIN_STACKS 3
#define LINES_PER_TASK 3
/* For the banner, the last line and the prompt. */
#define SPARE_ROWS 4
#define INDENT "    "
#define JOINT " < "
#define ELLIPSIS "..."

struct row {
	uint32_t id; /* a node's or a label's */
	uint32_t last_stack;
	double self, total;
};

struct brief {
	const struct flame_graph *graph;
	struct flame_graph *tree; /* without the constant frames; the labels are the graph's */
	double whole;
	struct terminal_size size;
	VEC(struct row) stacks;
	VEC(uint32_t) path; /* one stack's labels, from the end of its folded line */
	size_t wakers;	    /* how many of those come before the sleeper's leaf */
	VEC(char *) lines;
};

static size_t width_of(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

static const char *skip(const char *text, size_t width)
{
	for (uint32_t character; width && *text; width--)
		text += text__decode(text, &character) ?: 1;
	return text;
}

/* The middle goes, since a long name ends in its method. */
static char *shorten(const char *text, size_t room)
{
	size_t width = width_of(text), kept = room - strlen(ELLIPSIS), head = kept / 3;

	if (width <= room)
		return mem__strdup(text);
	return mem__printf("%.*s" ELLIPSIS "%s", (int)(skip(text, head) - text), text,
			   skip(text, width - (kept - head)));
}

static void add_line(struct brief *brief, const char *figures, const char *text)
{
	OWNED_MEM char *fitted =
		shorten(text, brief->size.columns -
				      MIN(width_of(figures), MIN_COLUMNS - 2 * strlen(ELLIPSIS)));

	VEC_PUSH(&brief->lines, mem__printf("%s%s", figures, fitted));
}

static void append(char **text, const char *joint, const char *more)
{
	OWNED_MEM char *before = *text;

	*text = mem__printf("%s%s%s", before ?: "", before ? joint : "", more);
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(b->self, a->self) ?: COMPARE(b->total, a->total) ?: COMPARE(a->id, b->id);
}

/* On a CPU, time in the scheduler itself is a finding, so there a leaf always stays. */
static void fold_constant_frames(struct brief *brief)
{
	const struct flame_graph *graph = brief->graph;
	OWNED_MEM uint32_t *copies = mem__alloc(graph->nodes.count, sizeof(*copies));
	OWNED_MEM bool *is_constant = mem__alloc(graph->labels.count, sizeof(*is_constant));

	TABLE_FOR_EACH(&graph->labels, i)
		is_constant[i] = flame_label__is_constant(flame_graph__label(graph, i));
	for (size_t i = 0; i < graph->nodes.count; i++) {
		const struct flame_node *node = &graph->nodes.items[i];
		const uint32_t *tail = flame_graph__tail(graph, i);
		uint32_t label = node->label, holder;

		copies[i] = copies[node->parent];
		do {
			holder = copies[i];
			if (i != FLAME_ROOT && !is_constant[label])
				holder = copies[i] = flame_graph__child(brief->tree, holder, label);
			else if (i != FLAME_ROOT && !graph->caption.off_cpu)
				holder = flame_graph__child(brief->tree, holder, label);
		} while ((label = *tail++));
		brief->tree->nodes.items[holder].self[FLAME_MAIN] += node->self[FLAME_MAIN];
	}
	for (uint32_t i = 0; i < brief->tree->nodes.count; i++) {
		double self = brief->tree->nodes.items[i].self[FLAME_MAIN];

		if (self > 0)
			VEC_PUSH(&brief->stacks, (struct row){ .id = i, .self = self });
	}
	VEC_SORT(&brief->stacks, compare_rows);
}

static const struct flame_label *label_at(const struct brief *brief, size_t place)
{
	return flame_graph__label(brief->graph, brief->path.items[place]);
}

static bool is_frame(const struct flame_label *label)
{
	return label->kind != FLAME_TASK && label->kind != FLAME_SEPARATOR;
}

static void read_path(struct brief *brief, uint32_t node)
{
	brief->path.count = brief->wakers = 0;
	for (; node != FLAME_ROOT; node = brief->tree->nodes.items[node].parent) {
		VEC_PUSH(&brief->path, brief->tree->nodes.items[node].label);
		if (flame_label__is_handover(label_at(brief, brief->path.count - 1)))
			brief->wakers = brief->path.count;
	}
}

/* By label: the first of the same function, which may be both compiled and interpreted. */
static uint32_t *find_functions(const struct flame_graph *graph)
{
	uint32_t *functions = mem__alloc(graph->labels.count, sizeof(*functions));
	struct table firsts = TABLE_OF(struct flame_label, uint32_t);

	TABLE_FOR_EACH(&graph->labels, i) {
		struct flame_label key = *flame_graph__label(graph, i);
		uint32_t *first;
		bool added;

		key.kind = is_frame(&key) ? FLAME_NATIVE : key.kind;
		first = table__insert(&firsts, &key, &added);
		functions[i] = *first = added ? i : *first;
	}
	table__done(&firsts);
	return functions;
}

static void add_functions(struct brief *brief, size_t limit)
{
	const struct flame_graph *graph = brief->graph;
	size_t count = graph->labels.count;
	OWNED_MEM struct row *rows = mem__alloc(count, sizeof(*rows));
	OWNED_MEM uint32_t *functions = find_functions(graph);
	struct flame_roles roles;

	flame_roles__init(&roles, graph);
	for (uint32_t stack = 1; stack < graph->nodes.count; stack++) {
		double weight = graph->nodes.items[stack].self[FLAME_MAIN];

		if (weight == 0)
			continue;
		flame_roles__read(&roles, stack);
		for (size_t i = 1; i < roles.boxes.count; i++) {
			uint32_t function = functions[roles.boxes.items[i].label];
			struct row *row = &rows[function];

			row->id = function;
			row->self += i == roles.own ? weight : 0;
			row->total += row->last_stack == stack ? 0 : weight;
			row->last_stack = stack;
		}
	}
	flame_roles__done(&roles);
	qsort(rows, count, sizeof(*rows), compare_rows);
	add_line(brief, "   SELF   TOTAL  ", "FUNCTION");
	for (size_t i = 0; i < MIN(count, limit) && rows[i].self > 0; i++) {
		OWNED_MEM char *figures =
			mem__printf("%7s %7s  ", quantity__share(rows[i].self, brief->whole).text,
				    quantity__share(rows[i].total, brief->whole).text);

		add_line(brief, figures, flame_graph__label(graph, rows[i].id)->name);
	}
}

/* The kernel's frames or the program's, from a place in the path up to `end`, leaf first. */
static void add_frames(struct brief *brief, size_t from, size_t end, int step, bool of_kernel,
		       size_t lines_left)
{
	size_t room = brief->size.columns - strlen(INDENT INDENT JOINT ELLIPSIS);
	OWNED_MEM char *line = NULL;

	for (size_t i = from; i != end; i += step) {
		const struct flame_label *label = label_at(brief, i);

		if (!is_frame(label) || (label->kind == FLAME_KERNEL) != of_kernel)
			continue;

		OWNED_MEM char *name = shorten(label->name, room);

		if (line && width_of(line) + strlen(JOINT) + width_of(name) > room) {
			if (!--lines_left) {
				append(&line, JOINT, ELLIPSIS);
				break;
			}
			add_line(brief, INDENT, line);
			free(line);
			line = mem__printf("< %s", name);
		} else {
			append(&line, JOINT, name);
		}
	}
	if (line)
		add_line(brief, INDENT, line);
}

static void add_task(struct brief *brief, const char *heading, size_t from, size_t end, int step)
{
	OWNED_MEM char *names = NULL;

	for (size_t i = end; i != from;) {
		i -= step;
		if (label_at(brief, i)->kind == FLAME_TASK)
			append(&names, " > ", label_at(brief, i)->name);
	}
	/* A saved file does not say whether its roots are threads. */
	add_line(brief, heading, names ?: from == end ? "" : label_at(brief, end - step)->name);

	size_t last_line = brief->lines.count + LINES_PER_TASK;

	add_frames(brief, from, end, step, true, 1);
	add_frames(brief, from, end, step, false, last_line - brief->lines.count);
}

static void add_stack(struct brief *brief, const struct row *stack)
{
	const struct flame_caption *caption = &brief->graph->caption;
	OWNED_MEM char *weight =
		flame_caption__describe_weight(caption, stack->self, caption->unit);
	OWNED_MEM char *figures =
		mem__printf("%7s  %s  ", quantity__share(stack->self, brief->whole).text, weight);

	read_path(brief, stack->id);
	add_task(brief, figures, brief->wakers, brief->path.count, 1);
	/* A waker's frames lie the other way round. */
	for (size_t handover = brief->wakers, i = handover; i-- > 0;) {
		if (i && !flame_label__is_handover(label_at(brief, i - 1)))
			continue;
		add_task(brief, "  woken by ", handover - 2, i - 1, -1);
		handover = i;
	}
}

static void add_stacks(struct brief *brief)
{
	size_t shown = 0;
	double rest = 0;

	for (; shown < brief->stacks.count; shown++) {
		size_t before = brief->lines.count;

		add_stack(brief, &brief->stacks.items[shown]);
		if (shown >= MIN_STACKS && brief->lines.count + SPARE_ROWS > brief->size.rows) {
			while (brief->lines.count > before)
				free(brief->lines.items[--brief->lines.count]);
			break;
		}
	}
	for (size_t i = shown; i < brief->stacks.count; i++)
		rest += brief->stacks.items[i].self;

	size_t more = brief->stacks.count - shown;

	if (more)
		VEC_PUSH(&brief->lines,
			 mem__printf("%7s  in %s more stack%s",
				     quantity__share(rest, brief->whole).text,
				     quantity__count((double)more).text, more == 1 ? "" : "s"));
}

static void add_heading(struct brief *brief)
{
	const struct flame_caption *caption = &brief->graph->caption;
	OWNED_MEM char *total =
		flame_caption__describe_weight(caption, brief->whole, caption->unit);
	const char *dropped = NULL;

	VEC_FOR_EACH(&caption->facts, fact)
		if (strcmp(fact->name, FLAME_FACT_DROPPED) == 0)
			dropped = fact->value;
	if (dropped)
		VEC_PUSH(&brief->lines, mem__printf("Dropped %s", dropped));
	VEC_PUSH(&brief->lines, mem__printf("%s: %s", dropped ? "Left" : "Total", total));
	VEC_FOR_EACH(&caption->facts, fact)
		if (strcmp(fact->name, "unit") == 0)
			VEC_PUSH(&brief->lines, mem__printf("Unit: %s", fact->value));
}

void flame_brief__write(const struct flame_graph *graph, struct output *output)
{
	OWNED(flame_graph) *tree = flame_graph__new();
	bool is_terminal = output__is_stdout(output) && isatty(STDOUT_FILENO);
	struct brief brief = { graph, tree, graph->nodes.items[FLAME_ROOT].total[FLAME_MAIN],
			       .size = is_terminal ? terminal__size() : PAGE };

	brief.size.columns = MAX(brief.size.columns, MIN_COLUMNS);
	fold_constant_frames(&brief);
	add_heading(&brief);
	if (brief.stacks.count) {
		add_functions(&brief, MAX(brief.size.rows / 6, 3U));
		add_line(&brief, "", "");
		add_stacks(&brief);
	}
	VEC_FOR_EACH(&brief.lines, line) {
		fprintf(output__stream(output), "%s\n", *line);
		free(*line);
	}
	VEC_DONE(&brief.lines);
	VEC_DONE(&brief.path);
	VEC_DONE(&brief.stacks);
}

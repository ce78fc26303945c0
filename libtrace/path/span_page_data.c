#include "libtrace/path/span_page_data.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/io/time_axis.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/profile/stack_fields.h"

/* Pieces share their stacks, and stacks their names, by their places in these. */
struct lists {
	struct table stacks; /* from a stack, to its place */
	struct table names;  /* from a name in the pool, to its place */
	struct pool pool;
};

static void write_text(struct json *json, const char *key, const char *text)
{
	OWNED_MEM char *printable = mem__strdup(text);

	text__make_printable(printable);
	json__string(json, key, printable);
}

static void write_notes(struct json *json, const struct cause_words *words)
{
	if (!words->notes.count)
		return;
	json__begin_array(json, "notes");
	VEC_FOR_EACH(&words->notes, note)
		json__string(json, NULL, *note);
	json__end_array(json);
}

void span_page_data__write_causes(struct json *json, struct cause_list list)
{
	json__u64(json, "causesNs", list.total_ns);
	json__begin_array(json, "causes");
	VEC_FOR_EACH(&list.lines, words) {
		json__begin_object(json, NULL);
		json__u64(json, "ns", words->ns);
		json__string(json, "who", words->who ?: "");
		json__string(json, "state", words->state ?: "");
		json__string(json, "stack", words->stack ?: "the rest");
		write_notes(json, words);
		json__end_object(json);
	}
	json__end_array(json);
	cause_list__done(&list);
}

static size_t place_of(struct table *list, const void *item)
{
	bool is_new;
	size_t *place = table__insert(list, &item, &is_new);

	if (is_new)
		*place = list->count - 1;
	return *place;
}

static void write_piece(struct json *json, struct lists *lists, const struct span *span,
			const struct piece *piece, bool is_wait)
{
	struct task_stacks task = span__task(span, piece);

	json__u64(json, "at", piece->began_ns - MIN(span->trigger.began_ns, piece->began_ns));
	json__u64(json, "ns", piece__ns(piece));
	json__string(json, "state", is_wait ? "held up" : piece_state__name(piece->state));
	write_text(json, "comm", task.comm);
	json__u64(json, "pid", task.tgid);
	json__u64(json, "tid", task.tid);
	if (task.kernel)
		json__u64(json, "kernel", place_of(&lists->stacks, task.kernel));
	if (task.user) {
		OWNED_MEM char *brief = stack__in_brief(task.user, 0);

		json__u64(json, "user", place_of(&lists->stacks, task.user));
		json__u64(json, "brief",
			  place_of(&lists->names, pool__string(&lists->pool, brief)));
	}
	if (!is_wait) {
		struct cause_words words = cause_words__of_piece(piece);

		write_notes(json, &words);
		cause_words__done(&words);
	}
}

struct length {
	uint64_t ns;
	size_t index;
};

static int longest_first(const void *left, const void *right)
{
	const struct length *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: COMPARE(a->index, b->index);
}

/* For each of the path's waits and pieces, one more than its place on the page, or 0. Free it. */
static uint32_t *choose_pieces(const struct path *path, size_t limit)
{
	size_t count = path__count(path);
	OWNED_MEM struct length *lengths = mem__alloc(count + 1, sizeof(*lengths));
	uint32_t *places = mem__alloc(count + 1, sizeof(*places));
	uint32_t chosen = 0;

	for (size_t i = 0; i < count; i++)
		lengths[i] = (struct length){ piece__ns(path__at(path, i)), i };
	qsort(lengths, count, sizeof(*lengths), longest_first);
	for (size_t i = 0; i < MIN(count, limit); i++)
		places[lengths[i].index] = 1;
	for (size_t i = 0; i < count; i++)
		places[i] = places[i] ? ++chosen : 0;
	return places;
}

static void write_pieces(struct json *json, struct lists *lists, const struct span *span,
			 size_t limit)
{
	const struct path *path = &span->path;
	OWNED_MEM uint32_t *places = choose_pieces(path, limit);
	uint64_t left_out = 0, left_out_ns = 0;

	json__begin_array(json, "pieces");
	for (size_t i = 0; i < path__count(path); i++) {
		const struct piece *piece = path__at(path, i);
		bool is_wait = i < path->waits.count;

		if (!places[i]) {
			left_out += !is_wait;
			left_out_ns += is_wait ? 0 : piece__ns(piece);
			continue;
		}
		json__begin_object(json, NULL);
		write_piece(json, lists, span, piece, is_wait);
		if (piece->held_up && places[piece->held_up - 1])
			json__u64(json, "heldUp", places[piece->held_up - 1] - 1);
		json__end_object(json);
	}
	json__end_array(json);
	json__u64(json, "leftOut", left_out);
	json__u64(json, "leftOutNs", left_out_ns);
}

static void write_stack(struct json *json, struct lists *lists, const struct stack *stack)
{
	json__begin_array(json, NULL);
	for (uint32_t i = 0; i < stack->count + stack->truncated; i++) {
		OWNED_MEM char *name =
			i == stack->count
				? mem__strdup(STACK_TRUNCATED_NAME)
				: stack_field__describe(&(struct stack_field){
					  .role = STACK_FIELD_FRAME, .frame = stack->frames[i] });

		json__u64(json, NULL, place_of(&lists->names, pool__string(&lists->pool, name)));
	}
	json__end_array(json);
}

static void write_lists(struct json *json, struct lists *lists)
{
	json__begin_array(json, "stacks");
	TABLE_FOR_EACH(&lists->stacks, i)
		write_stack(json, lists,
			    *(const struct stack *const *)table__key(&lists->stacks, i));
	json__end_array(json);
	json__begin_array(json, "names");
	TABLE_FOR_EACH(&lists->names, i)
		write_text(json, NULL, *(const char *const *)table__key(&lists->names, i));
	json__end_array(json);
}

void span_page_data__write_span(struct json *json, const struct span *span, uint64_t number,
				size_t limit, bool is_command)
{
	uint64_t ns = trigger__ns(&span->trigger);
	OWNED_MEM char *time = time_axis__describe_span(span->wall_end_ns - ns, span->wall_end_ns);
	OWNED_MEM char *title = span__describe(span);
	struct lists lists = { .stacks = TABLE_OF(void *, size_t),
			       .names = TABLE_OF(void *, size_t) };
	char ended[TIMESTAMP_SIZE];

	json__begin_object(json, NULL);
	json__u64(json, "number", number);
	write_text(json, "title", title);
	json__string(json, "time", time);
	json__string(json, "ended", timestamp__local(span->wall_end_ns, ended));
	json__u64(json, "endMs", span->wall_end_ns / NSEC_PER_MSEC);
	json__u64(json, "ns", ns);
	json__string(json, "outcome",
		     span->trigger.is_open	? "still open"
		     : span->trigger.is_aborted ? "aborted"
						: "");
	json__u64(json, "standsFor", span->stands_for);
	span_page_data__write_causes(json, cause_list__of_span(span, is_command));
	write_pieces(json, &lists, span, limit);
	write_lists(json, &lists);
	json__end_object(json);
	table__done(&lists.stacks);
	table__done(&lists.names);
	pool__done(&lists.pool);
}

/*
 * Chrome's JSON trace, which Perfetto and Firefox Profiler open. Slices on a track must nest, and
 * two spans may blame one thread at once, so each span is a process with tracks of its own.
 */
#include <inttypes.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"
#include "libtrace/path/span_output.h"

/* No span is begun past these. Firefox Profiler slows down with many tracks. */
#define MAX_SPANS 1000
#define MAX_EVENTS 500000
#define SLACK_NS 4

struct drawing {
	struct timeline *timeline;
	const struct span *span;
	struct json json;
	uint64_t process;
	struct table tracks; /* from a tid */
};

/* In microseconds, with all digits. */
static void write_time(struct drawing *drawing, const char *key, uint64_t ns)
{
	fprintf(drawing->json.out, ",\"%s\":%" PRIu64 ".%03u", key, (uint64_t)(ns / NSEC_PER_USEC),
		(unsigned int)(ns % NSEC_PER_USEC));
}

static void begin_event(struct drawing *drawing, const char *phase, const char *name,
			uint64_t track, uint64_t ns)
{
	struct json *json = &drawing->json;

	fputs(drawing->timeline->events++ ? ",\n" : "{\"traceEvents\":[\n", json->out);
	json->needs_comma = false;
	json__begin_object(json, NULL);
	json__string(json, "ph", phase);
	json__string(json, "name", name);
	json__string(json, "cat", "path");
	json__u64(json, "pid", drawing->process);
	json__u64(json, "tid", track);
	write_time(drawing, "ts", ns);
}

static void write_name(struct drawing *drawing, const char *kind, uint64_t track, const char *name)
{
	begin_event(drawing, "M", kind, track, drawing->span->trigger.began_ns);
	json__begin_object(&drawing->json, "args");
	json__string(&drawing->json, "name", name);
	json__end_object(&drawing->json);
	json__end_object(&drawing->json);
}

static uint64_t track_of(struct drawing *drawing, const struct piece *piece)
{
	uint64_t *track = table__insert(&drawing->tracks, &piece->tid, NULL);

	if (!*track) {
		OWNED_MEM char *name =
			mem__printf("%s/%u, thread %u", piece->comm ?: "", piece->tgid, piece->tid);

		*track = ++drawing->timeline->tracks;
		write_name(drawing, "thread_name", *track, name);
	}
	return *track;
}

static void write_slice(struct drawing *drawing, const struct piece *piece, const char *state)
{
	struct task_stacks task = span__task(drawing->span, piece);
	OWNED_MEM char *stack = stack__in_brief(task.user ?: task.kernel, 0);
	OWNED_MEM char *name = mem__printf("%s%s%s", state, *stack ? ": " : "", stack);

	begin_event(drawing, "X", name, track_of(drawing, piece), piece->began_ns);
	/* Readers that round to doubles must not see the next slice begin inside this one. */
	write_time(drawing, "dur", piece__ns(piece) - MIN(piece__ns(piece) / 4, SLACK_NS));
	json__begin_object(&drawing->json, "args");
	json__begin_object(&drawing->json, "data"); /* Firefox shows nothing else */
	span_json__write_piece(&drawing->json, drawing->span, piece);
	json__end_object(&drawing->json);
	json__end_object(&drawing->json);
	json__end_object(&drawing->json);
}

static void write_flow_end(struct drawing *drawing, const struct piece *piece, bool is_head)
{
	begin_event(drawing, is_head ? "f" : "s", "leads to", track_of(drawing, piece),
		    piece->began_ns + piece__ns(piece) / 2);
	json__u64(&drawing->json, "id", drawing->timeline->flows);
	if (is_head)
		json__string(&drawing->json, "bp", "e");
	json__end_object(&drawing->json);
}

static void draw(struct drawing *drawing)
{
	const struct span *span = drawing->span;
	const struct piece *before = NULL;
	OWNED_MEM char *name =
		mem__printf("%s, %s", span->title,
			    quantity__duration((double)trigger__ns(&span->trigger)).text);

	write_name(drawing, "process_name", drawing->process, name);
	write_name(drawing, "thread_name", drawing->process, "span");
	begin_event(drawing, "X", name, drawing->process, span->trigger.began_ns);
	write_time(drawing, "dur", trigger__ns(&span->trigger));
	json__end_object(&drawing->json);
	VEC_FOR_EACH(&span->path.waits, wait)
		write_slice(drawing, wait, "held up");
	VEC_FOR_EACH(&span->path.pieces, piece) {
		write_slice(drawing, piece, piece_state__name(piece->state));
		if (before && before->tid != piece->tid) {
			drawing->timeline->flows++;
			write_flow_end(drawing, before, false);
			write_flow_end(drawing, piece, true);
		}
		before = piece;
	}
}

int timeline__write(struct output *output, const void *report)
{
	struct timeline *timeline = output__state(output);
	const struct span *span = ((const struct span_report *)report)->span;
	FILE *out = output__stream(output);

	if (!span) {
		fputs(timeline->events ? "\n]}\n" : "{\"traceEvents\":[]}\n", out);
		if (timeline->spans > timeline->drawn)
			log_warn("%s has only the first %" PRIu64 " of %" PRIu64
				 " spans; raise --slower",
				 output__name(output), timeline->drawn, timeline->spans);
		return 0;
	}
	timeline->spans++;
	if (timeline->drawn >= MAX_SPANS || timeline->events >= MAX_EVENTS)
		return 0;

	struct drawing drawing = { timeline, span, JSON_TO(out), ++timeline->tracks,
				   TABLE_OF(uint32_t, uint64_t) };

	timeline->drawn++;
	draw(&drawing);
	table__done(&drawing.tracks);
	return 0;
}

#include <errno.h>

#include "libtrace/base/mem.h"
#include "libtrace/path/span_output.h"
#include "libtrace/profile/stack_fields.h"
#include "libtrace/sys/host.h"

static void write_frames(struct json *json, const struct stack *stack)
{
	if (stack && stack->truncated)
		json__string(json, NULL, STACK_TRUNCATED_NAME);
	for (uint32_t i = stack ? stack->count : 0; i-- > 0;) {
		OWNED_MEM char *name = stack_field__describe(&(struct stack_field){
			.role = STACK_FIELD_FRAME, .frame = stack->frames[i] });

		json__string(json, NULL, name);
	}
}

static void write_thread(struct json *json, const struct span *span, const struct piece *piece)
{
	struct task_stacks task = span__task(span, piece);

	json__u64(json, "pid", task.tgid);
	json__u64(json, "tid", task.tid);
	json__string(json, "comm", task.comm);
	json__begin_array(json, "stack");
	write_frames(json, task.user);
	write_frames(json, task.kernel);
	json__end_array(json);
}

void span_json__write_piece(struct json *json, const struct span *span, const struct piece *piece)
{
	char peer[ENDPOINT_SIZE];

	json__string(json, "state", piece_state__name(piece->state));
	json__u64(json, "ns", piece__ns(piece));
	write_thread(json, span, piece);
	if (piece->peer)
		json__string(json, "peer", piece__peer(piece, peer));
	if (piece->other_tgid) {
		json__begin_object(json, piece->state == PIECE_RUNNABLE ? "cpu_holder" : "waker");
		json__u64(json, "pid", piece->other_tgid);
		json__string(json, "comm", piece->other_comm ?: "");
		json__end_object(json);
	}
	if (piece->is_queued)
		json__bool(json, "queued", true);
	if (!piece->doubts)
		return;
	json__begin_array(json, "doubts");
	for (const struct doubt_words *words = doubt_words; words->doubt; words++) {
		if (piece->doubts & words->doubt)
			json__string(json, NULL, words->key);
	}
	json__end_array(json);
}

static void write_pieces(struct json *json, const struct span *span, bool of_waits)
{
	const struct piece *pieces = of_waits ? span->path.waits.items : span->path.pieces.items;
	size_t count = of_waits ? span->path.waits.count : span->path.pieces.count;

	json__begin_array(json, of_waits ? "waits" : "path");
	for (const struct piece *piece = pieces; count--; piece++) {
		json__begin_object(json, NULL);
		if (of_waits) {
			json__u64(json, "ns", piece__ns(piece));
			write_thread(json, span, piece);
		} else {
			span_json__write_piece(json, span, piece);
		}
		if (piece->held_up)
			json__u64(json, "held_up", piece->held_up - 1);
		json__end_object(json);
	}
	json__end_array(json);
}

static const char *own_name(const struct span *span)
{
	for (size_t i = span->path.pieces.count; i-- > 0;) {
		const struct piece *piece = &span->path.pieces.items[i];

		while (piece->held_up)
			piece = path__held_up(&span->path, piece);
		if (piece->tid == span->trigger.tid && piece->comm)
			return piece->comm;
	}
	return "";
}

int span_json__write(struct output *output, const void *report)
{
	const struct span *span = ((const struct span_report *)report)->span;
	struct json json = JSON_TO(output__stream(output));

	if (!span)
		return 0;
	json__begin_line(&json, program_invocation_short_name, host__name());
	json__time(&json, "time", span->wall_end_ns);
	json__u64(&json, "pid", span->trigger.tgid);
	json__u64(&json, "tid", span->trigger.tid);
	json__string(&json, "comm", own_name(span));
	labels__write_json(&span->what, &json);
	labels__write_json(&span->labels, &json);
	json__u64(&json, "duration_ns", trigger__ns(&span->trigger));
	json__bool(&json, "open", span->trigger.is_open);
	json__bool(&json, "aborted", span->trigger.is_aborted);
	json__u64(&json, "stands_for", span->stands_for);
	write_pieces(&json, span, false);
	write_pieces(&json, span, true);
	json__end_line(&json);
	return 0;
}

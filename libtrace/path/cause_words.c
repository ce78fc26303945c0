#include "libtrace/path/cause_words.h"

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/io/quantity.h"

/* A cause with less than this share goes under "the rest". */
#define MIN_PERCENT 3

static char *printable(char *text)
{
	text__make_printable(text);
	return text;
}

#define ADD_NOTE(words, ...) VEC_PUSH(&(words)->notes, printable(mem__printf(__VA_ARGS__)))

static char *name_process(const char *comm, uint32_t tgid)
{
	return tgid ? mem__printf("%s/%u", comm, tgid) : mem__strdup(*comm ? comm : "-");
}

static void note_other_party(struct cause_words *words, const struct cause *cause)
{
	const char *peer = cause->heaviest.peer;
	OWNED_MEM char *other =
		cause->other_comm ? name_process(cause->other_comm, cause->other_tgid) : NULL;

	if (cause->heaviest.state == PIECE_RUNNABLE && 10 * cause->other_ns < cause->total.ns)
		return;
	if (other && cause->heaviest.state == PIECE_RUNNABLE)
		ADD_NOTE(words, "%s had the CPU for %s of it", other,
			 quantity__duration((double)cause->other_ns).text);
	else if (*peer)
		ADD_NOTE(words, "waited for %s%s%s", peer, other ? ", which is " : "", other ?: "");
	else if (other)
		ADD_NOTE(words, "woken by %s, which is not followed", other);
}

static struct cause_words describe(const struct cause *cause)
{
	const struct share_key *key = &cause->heaviest;
	const struct share *total = &cause->total;
	struct cause_words words = {
		.ns = total->ns,
		.who = printable(
			name_process(key->comm, cause->has_several_processes ? 0 : key->tgid)),
		.state = piece_state__name(key->state),
		.stack = printable(stack__in_brief(cause->stack, cause->skipped)),
	};

	note_other_party(&words, cause);
	if (total->chain && *total->chain)
		ADD_NOTE(&words, "%s", total->chain);
	if (2 * total->queued_ns > total->ns && key->state != PIECE_QUEUED)
		ADD_NOTE(&words, "while the request was queued in a socket");
	for (const struct doubt_words *doubt = doubt_words; doubt->doubt; doubt++) {
		if (total->doubts & doubt->doubt && 10 * total->doubted_ns > total->ns)
			ADD_NOTE(&words, "in doubt: %s", doubt->explanation);
	}
	return words;
}

struct cause_words cause_words__of_piece(const struct piece *piece)
{
	uint64_t ns = piece__ns(piece);
	char peer[ENDPOINT_SIZE];

	return describe(&(struct cause){
		.total = { .ns = ns,
			   .queued_ns = piece->is_queued ? ns : 0,
			   .doubted_ns = ns,
			   .doubts = piece->doubts },
		.heaviest = { .comm = piece->comm ?: "",
			      .peer = piece__peer(piece, peer) ?: "",
			      .tgid = piece->tgid,
			      .state = piece->state },
		.other_comm = piece->other_tgid ? piece->other_comm ?: "" : NULL,
		.other_tgid = piece->other_tgid,
		.other_ns = ns,
	});
}

void cause_words__done(struct cause_words *words)
{
	VEC_FOR_EACH(&words->notes, note)
		free(*note);
	VEC_DONE(&words->notes);
	free(words->who);
	free(words->stack);
}

struct cause_list cause_list__of(const struct causes *causes, size_t limit, bool by_process)
{
	struct ranking ranking = causes__rank(causes, limit, by_process);
	uint64_t total_ns = ranking.total_ns, rest_ns = total_ns;
	struct cause_list list = { .total_ns = total_ns };

	VEC_FOR_EACH(&ranking.causes, cause) {
		if (!total_ns ||
		    (rest_ns < total_ns && 100 * cause->total.ns < MIN_PERCENT * total_ns))
			break;
		VEC_PUSH(&list.lines, describe(cause));
		rest_ns -= cause->total.ns;
	}
	if (rest_ns && 100 * rest_ns >= total_ns)
		VEC_PUSH(&list.lines, (struct cause_words){ .ns = rest_ns });
	VEC_DONE(&ranking.causes);
	return list;
}

struct cause_list cause_list__of_span(const struct span *span, bool is_command)
{
	struct causes causes = CAUSES_EMPTY;

	causes__add(&causes, span, trigger__ns(&span->trigger));

	struct cause_list list =
		cause_list__of(&causes, is_command ? SUMMARY_CAUSES : SPAN_CAUSES, !is_command);

	causes__done(&causes);
	return list;
}

void cause_list__done(struct cause_list *list)
{
	VEC_FOR_EACH(&list->lines, words)
		cause_words__done(words);
	VEC_DONE(&list->lines);
}

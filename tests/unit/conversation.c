#include "tests/unit/conversation.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

static struct protocol_call work;

static struct protocol_call *protocol_call(void)
{
	return &work;
}

#include "bpf/abi/net/protocols/parse.h"

static void log_word(struct conversation *talk, const char *word)
{
	size_t used = strlen(talk->log);

	snprintf(talk->log + used, sizeof(talk->log) - used, "%s%s", used ? " " : "", word);
}

static struct open_request *find_request(struct conversation *talk, __u32 id)
{
	for (size_t i = 0; i < talk->open_count; i++)
		if (talk->open[i].id == id)
			return &talk->open[i];
	return NULL;
}

static void end_request(struct conversation *talk, struct open_request *request, bool is_dropped)
{
	static const char *const signs[] = {
		[OUTCOME_UNKNOWN] = "?", [OUTCOME_OK] = "", [OUTCOME_ERROR] = "!"
	};
	char word[160], status[8] = "";

	if (request->status)
		snprintf(status, sizeof(status), ":%u", request->status);
	snprintf(word, sizeof(word), "%s%s%s@%llu%s", verb__name(request->verb), request->path,
		 status, request->began, is_dropped ? "-" : signs[request->outcome]);
	log_word(talk, word);
	talk->answered += !is_dropped;
	*request = talk->open[--talk->open_count];
}

static void handle_events(struct conversation *talk)
{
	if ((work.events & PROTOCOL_BEGINS) && talk->open_count < CONVERSATION_OPEN) {
		assert(!find_request(talk, work.id));
		talk->open[talk->open_count++] =
			(struct open_request){ .id = work.id, .began = work.began.arrival_ns };
	}

	struct open_request *request = work.events ? find_request(talk, work.id) : NULL;

	if (request && (work.events & PROTOCOL_VERB)) {
		assert(work.verb < VERB_COUNT);
		request->verb = work.verb;
	}
	if (request && (work.events & PROTOCOL_PATH)) {
		assert(work.wants_paths && !memchr(work.path, '?', sizeof(work.path)));
		memcpy(request->path, work.path, sizeof(work.path));
	}
	if (request && (work.events & PROTOCOL_STATUS)) {
		request->status = work.status;
		request->outcome = work.outcome;
	}
	if (request && (work.events & (PROTOCOL_ANSWERED | PROTOCOL_DROPPED)))
		end_request(talk, request, work.events & PROTOCOL_DROPPED);
	if (work.events & PROTOCOL_LOST) {
		talk->open_count = 0;
		log_word(talk, "lost");
	}
}

static void show_bytes(struct conversation *talk, const char *bytes, size_t size)
{
	size_t offset = protocol__offset(&work);
	size_t count = bytes ? size - offset : 0;

	assert(offset < size);
	count = count < talk->window ? count : talk->window;
	memset(work.window, talk->junk, sizeof(work.window));
	if (count)
		memcpy(protocol__window(&work), bytes + offset, count);
	protocol__filled(&work, count);
}

enum protocol_timing conversation__feed(struct conversation *talk, bool is_reply, const void *bytes,
					size_t size, __u64 stamp)
{
	/* Another connection has used the work area in between. */
	memset(&work, talk->junk, sizeof(work));
	work.wants_paths = !talk->hides_paths;
	protocol__start(&work, &talk->state, is_reply, size,
			(struct protocol_stamp){ .arrival_ns = stamp });
	if (protocol__is_in_token(&work))
		memcpy(work.token, talk->tokens[is_reply], PROTOCOL_TOKEN);
	for (size_t steps = 0; !talk->max_steps || steps < talk->max_steps; steps++) {
		enum protocol_next next = protocol__next();

		assert(steps < 4 * size + 2 * CONVERSATION_OPEN + 64);
		if (next == PROTOCOL_DONE)
			break;
		if (next == PROTOCOL_NEEDS_BYTES)
			show_bytes(talk, bytes, size);
		else
			handle_events(talk);
	}

	enum protocol_timing timing = protocol__finish(&work, &talk->state);

	if (protocol__is_in_token(&work))
		memcpy(talk->tokens[is_reply], work.token, PROTOCOL_TOKEN);
	handle_events(talk);
	talk->protocol = work.protocol;
	return timing;
}

void conversation__close(struct conversation *talk)
{
	__u32 id;

	if (protocol__ends_at_close(&talk->state, &id) && find_request(talk, id))
		end_request(talk, find_request(talk, id), false);
}

/* A request that is still open has no reply to walk back from, so its messages lead the way. */
#include "libtrace/path/exchanges.h"
#include "libtrace/path/walk.h"

/* Puts the time since began_ns down to a message that has had no reply, if it can. */
static bool follow_question(struct trail *trail, struct place *place, const struct record *ask,
			    struct piece piece, uint64_t began_ns)
{
	const struct record *read = exchange__reader_of(trail->excerpt, ask);

	if (!read && ask->call.peer_port) {
		piece.state = PIECE_NETWORK;
		piece.peer = ask;
		trail__add(trail, place, piece, began_ns);
		return true;
	}
	if (!read || read->tid == ask->tid || place->depth >= MAX_DEPTH ||
	    excerpt__first_from(trail->excerpt, LIST_WRITES, read->call.socket, read->ns))
		return false;

	struct place server = trail__descend(trail, place, piece, began_ns);

	place__move_to(&server, read);
	server.socket = read->call.socket;
	server.is_pending = true;
	trail__follow_request(trail, server, read, read->ns);
	return true;
}

bool trail__follow_open_sleep(struct trail *trail, struct place *place, const struct record *wait)
{
	const struct record *ask =
		excerpt__last_before(trail->excerpt, LIST_CALLS, wait->tid, wait->ns);
	struct piece piece = trail__waiting(trail, place, wait);

	if (!ask || ask->call.is_inbound || ask->call.is_accepted)
		return false;
	if (wait->reason == STATE_SLEEP && ask->call.token) /* a poll, of unknown sockets */
		piece.doubts |= DOUBT_EVENT_LOOP;
	else if (wait->reason != STATE_IO)
		return false;
	return follow_question(trail, place, ask, piece, wait->wait.left_ns);
}

void trail__follow_open_loop(struct trail *trail, struct place *place)
{
	const struct excerpt *excerpt = trail->excerpt;
	uint32_t tid = place->like.tid;
	const struct record *call = excerpt__last_before(excerpt, LIST_CALLS, tid, place->ns);
	const struct record *wait = excerpt__first_from(excerpt, LIST_WAITS, tid, place->ns);

	if (!call || !wait)
		return;

	bool is_turning = 10 * (place->ns - call->ns) < place->ns - place->from_ns;
	const struct record *ask =
		exchange__first_unanswered(excerpt, tid, place->from_ns, place->ns);

	place->like.comm = wait->comm;
	if (place->from_ns < excerpt->calls_since_ns) {
		if (is_turning)
			trail__add_unknown(trail, place, 0);
	} else if (ask && (is_turning || wait->reason == STATE_SLEEP)) {
		follow_question(trail, place, ask, trail__waiting(trail, place, wait), ask->ns);
	}
}

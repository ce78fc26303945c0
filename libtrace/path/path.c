/*
 * A thread's running and runnable time is its own. A sleep that another thread ended is explained
 * by what that one did meanwhile, and the time from a message to its reply by the thread that wrote
 * the reply.
 */
#include "libtrace/path/path.h"

#include "libtrace/base/macros.h"
#include "libtrace/path/exchanges.h"
#include "libtrace/path/walk.h"

static void follow_thread(struct trail *trail, struct place place);

void place__move_to(struct place *place, const struct record *call)
{
	if (call->tid != place->like.tid)
		place->like.comm = NULL;
	place->like.tgid = call->tgid;
	place->like.tid = call->tid;
	place->run = call->run;
	place->has_run = call->ns >= place->ns;
}

struct place trail__descend(struct trail *trail, struct place *place, struct piece wait,
			    uint64_t began_ns)
{
	wait.began_ns = MAX(began_ns, place->from_ns);
	wait.end_ns = place->ns;
	place->ns = wait.began_ns;
	VEC_PUSH(&trail->path->waits, wait);
	return (struct place){ .ns = wait.end_ns,
			       .from_ns = wait.began_ns,
			       .like = { .held_up = trail->path->waits.count,
					 .doubts = wait.doubts,
					 .is_queued = wait.is_queued },
			       .depth = place->depth + 1 };
}

void trail__follow_request(struct trail *trail, struct place place, const struct record *read,
			   uint64_t read_ns)
{
	struct place serving = place;

	serving.from_ns = MIN(MAX(read_ns, place.from_ns), place.ns);
	if (read && read->tid != place.like.tid)
		serving.like.doubts |= DOUBT_POOL;
	follow_thread(trail, serving);

	place.has_run &= place.ns == serving.from_ns;
	place.ns = serving.from_ns;
	place.socket = 0;
	place.is_pending = false;
	place.like.is_queued = true;
	if (read)
		place__move_to(&place, read);
	follow_thread(trail, place);
}

/* Without the calls, nothing tells for which of its requests a poll was ended. A short wait may be
 * one. */
static bool has_lost_its_calls(const struct trail *trail, const struct place *place,
			       const struct record *wait)
{
	return place->socket && wait->ns < trail->excerpt->calls_since_ns &&
	       wait->waker != WAKER_TIMER &&
	       (wait->reason == STATE_SLEEP ||
		!excerpt__at(trail->excerpt, LIST_DETAILS, wait->tid, wait->ns));
}

/* Another client's request woke the loop, which says nothing of the one in hand. */
static bool is_woken_for_others(const struct trail *trail, const struct place *place,
				const struct record *wait)
{
	if (!place->is_event_loop || !place->socket || wait->waker == WAKER_TIMER ||
	    wait->reason == STATE_LOCK || wait->reason == STATE_DISK)
		return false;

	const struct record *call = exchange__call_after(trail->excerpt, wait);

	return call && call->call.is_inbound && call->call.is_accepted &&
	       call->call.socket != place->socket &&
	       call->call.is_tcp == wait__ended_by_packet(wait);
}

/* A kernel thread that ends a wait for storage only brings the news. */
static bool leads_further(const struct record *wait)
{
	return wait->waker >= WAKER_THREAD &&
	       (wait->waker != WAKER_KERNEL_THREAD || wait->reason != STATE_DISK);
}

/*
 * A parent such as make is woken by each child that exits, so its sleeps say little. It has been
 * waiting for this one ever since it made it. NULL if the waker is no such child.
 */
static const struct record *find_fork(const struct excerpt *excerpt, const struct record *wait)
{
	if (wait->waker != WAKER_EXITING_THREAD)
		return NULL;

	const struct record *birth =
		excerpt__last_before(excerpt, LIST_BIRTHS, wait->wait.waker_tid, wait->ns);

	if (birth && birth->tgid != wait->tgid)
		birth = excerpt__last_before(excerpt, LIST_BIRTHS, birth->tgid, wait->ns);
	if (!birth || birth->wait.waker_tid != wait->tid ||
	    birth->wait.woken_ns > wait->wait.left_ns)
		return NULL;
	return birth;
}

static void follow_waker(struct trail *trail, struct place *place, const struct record *wait,
			 struct piece piece, uint64_t began_ns)
{
	const struct record *detail =
		excerpt__at(trail->excerpt, LIST_DETAILS, wait->tid, wait->ns);
	struct place waker = trail__descend(trail, place, piece, began_ns);

	waker.like.tid = wait->wait.waker_tid;
	waker.like.tgid = detail ? detail->tgid : 0;
	waker.like.comm = detail && *detail->comm ? detail->comm : NULL;
	waker.run = wait->wait.waker_run;
	waker.has_run = waker.ns == wait->wait.woken_ns;
	follow_thread(trail, waker);
}

static void follow_sleep(struct trail *trail, struct place *place, const struct record *wait)
{
	if (wait->waker == WAKER_NONE_YET && trail__follow_open_sleep(trail, place, wait))
		return;
	if (has_lost_its_calls(trail, place, wait)) {
		trail__add_unknown(trail, place, wait->wait.left_ns);
		return;
	}
	if (is_woken_for_others(trail, place, wait)) {
		trail__add(trail, place, trail__waiting(trail, place, wait), wait->wait.left_ns);
		return;
	}

	const struct record *fork = find_fork(trail->excerpt, wait);
	bool is_last = !leads_further(wait) || place->depth >= MAX_DEPTH;
	struct piece piece = (is_last ? trail__last_wait : trail__waiting)(trail, place, wait);
	uint64_t began_ns = fork ? fork->wait.woken_ns : trail__sleep_began(trail, place, wait);

	/* A poll may have been for other things too. */
	if (!fork && MAX(began_ns, place->from_ns) < wait->wait.left_ns &&
	    wait->reason == STATE_SLEEP)
		piece.doubts |= DOUBT_TIMEOUT;
	if (wait->is_interrupted)
		piece.doubts |= DOUBT_SIGNAL;
	if (is_last)
		trail__add(trail, place, piece, began_ns);
	else
		follow_waker(trail, place, wait, piece, began_ns);
}

/* Moves back over one run or one wait. Returns whether that was a sleep. */
static bool step(struct trail *trail, struct place *place)
{
	const struct record *wait =
		excerpt__first_from(trail->excerpt, LIST_WAITS, place->like.tid, place->ns);

	/* One that was running is not yet to be born: that is a later thread with its id. */
	if (wait && place->has_run && wait->wait.left_ns == LEFT_BEFORE_BIRTH &&
	    wait->wait.woken_ns > place->ns)
		wait = NULL;

	bool is_waiting = wait && (wait->wait.left_ns ?: wait->wait.woken_ns) < place->ns;

	if (is_waiting) {
		place->like.tgid = wait->tgid;
		place->like.comm = wait->comm;
		trail__add_runnable(trail, place, wait);
		if (wait->wait.left_ns && place->ns > MAX(wait->wait.left_ns, place->from_ns))
			follow_sleep(trail, place, wait);
	} else {
		trail__add_run(trail, place, wait);
	}
	place->has_run = false;
	return is_waiting && wait->waker != WAKER_PREEMPTED;
}

static void follow_exchange(struct trail *trail, struct place *place,
			    const struct exchange *exchange)
{
	const struct record *sleep = exchange->sleep, *answer = exchange->answer;
	uint64_t from_ns = place->from_ns, asked_ns = exchange->asked_ns;

	place->from_ns = exchange->arrived_ns;
	while (place->ns > place->from_ns)
		step(trail, place);
	place->from_ns = from_ns;

	bool has_slept = sleep && sleep->ns > asked_ns;
	struct piece piece = has_slept ? trail__waiting(trail, place, sleep) : place->like;

	if (answer) {
		const struct record *read = excerpt__first_from(trail->excerpt, LIST_READS,
								answer->call.socket, asked_ns);
		struct place server = trail__descend(trail, place, piece, asked_ns);

		if (read && read->ns > server.ns)
			read = NULL;
		place__move_to(&server, answer);
		server.socket = answer->call.socket;
		trail__follow_request(trail, server, read, read ? read->ns : 0);
	} else {
		struct piece last = trail__last_wait(trail, place, sleep);

		if (last.peer && last.peer->call.socket == exchange->read->call.socket)
			piece = last;
		piece.state = PIECE_NETWORK;
		piece.peer = exchange->read;
		trail__add(trail, place, piece, asked_ns);
	}
	if (!exchange->ask) {
		trail__add_unknown(trail, place, 0);
		return;
	}
	if (exchange->ask->tid != place->like.tid)
		place->like.doubts |= DOUBT_POOL;
	place__move_to(place, exchange->ask);
}

static void follow_thread(struct trail *trail, struct place place)
{
	const struct excerpt *excerpt = trail->excerpt;
	bool may_have_reply = place.depth < MAX_DEPTH;

	place.is_event_loop = exchange__serves_several(excerpt, place.like.tid, place.socket,
						       place.from_ns, place.ns);
	/* A queued request does wait for the others, and a span of the loop's own holds them all.
	 */
	if (place.is_event_loop && (place.socket || (place.depth && !place.like.is_queued)))
		place.like.doubts |= DOUBT_EVENT_LOOP;
	if (place.is_event_loop && place.is_pending)
		trail__follow_open_loop(trail, &place);
	while (place.ns > place.from_ns) {
		struct exchange exchange;

		if (may_have_reply && exchange__find(excerpt, place.like.tid, place.from_ns,
						     place.ns, place.is_event_loop, &exchange))
			follow_exchange(trail, &place, &exchange);
		else
			may_have_reply = step(trail, &place) && place.depth < MAX_DEPTH;
	}
}

void path__find(struct path *path, const struct excerpt *excerpt, const struct trigger *span)
{
	struct trail trail = { excerpt, path };
	struct place place = { .ns = span->end_ns,
			       .from_ns = span->began_ns,
			       .like = { .tgid = span->tgid, .tid = span->tid },
			       .run = span->run,
			       .has_run = span->has_run,
			       .is_pending = span->is_open && span->socket,
			       .socket = span->socket };
	const struct record *read =
		excerpt__last_before(excerpt, LIST_READS, span->socket, span->read_ns + 1);

	*path = (struct path){};
	if (read && read->ns < span->began_ns)
		read = NULL;
	/* Nobody has read it. The thread that read the one before may not be the next to. */
	if (span->tid && !read && span->read_ns >= span->end_ns)
		place.like.doubts = DOUBT_POOL;
	trail__follow_request(&trail, place, read, read ? read->ns : span->read_ns);
	trail__finish(&trail);
}

void path__done(struct path *path)
{
	VEC_DONE(&path->pieces);
	VEC_DONE(&path->waits);
}

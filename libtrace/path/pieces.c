#include "libtrace/path/pieces.h"

#include "libtrace/base/macros.h"
#include "libtrace/path/exchanges.h"

static bool have_same_stack(const struct record *a, const struct record *b)
{
	return a == b || (a && b && a->kind == RECORD_SAMPLE && b->kind == RECORD_SAMPLE &&
			  a->stack.kernel == b->stack.kernel && a->stack.user == b->stack.user);
}

static bool are_alike(const struct piece *a, const struct piece *b)
{
	return a->tid == b->tid && a->state == b->state && a->held_up == b->held_up &&
	       a->doubts == b->doubts && a->is_queued == b->is_queued && a->peer == b->peer &&
	       a->other_tgid == b->other_tgid && have_same_stack(a->stack, b->stack);
}

void trail__add(struct trail *trail, struct place *place, struct piece piece, uint64_t began_ns)
{
	struct path *path = trail->path;
	struct piece *later =
		path->pieces.count ? &path->pieces.items[path->pieces.count - 1] : NULL;

	piece.began_ns = MAX(began_ns, place->from_ns);
	piece.end_ns = place->ns;
	if (piece.began_ns >= piece.end_ns)
		return;
	place->ns = piece.began_ns;
	if (piece.state == PIECE_UNKNOWN && piece.is_queued)
		piece.state = PIECE_QUEUED;
	if (later && are_alike(later, &piece))
		later->began_ns = piece.began_ns;
	else
		VEC_PUSH(&path->pieces, piece);
}

void trail__add_unknown(struct trail *trail, struct place *place, uint64_t began_ns)
{
	struct piece unknown = place->like;

	unknown.state = PIECE_UNKNOWN;
	trail__add(trail, place, unknown, began_ns);
}

/* Each sample stands for the time that is nearer to it than to another. */
static void add_running(struct trail *trail, struct place *place, uint64_t since_ns)
{
	struct piece piece = place->like;
	const struct record *sample =
		excerpt__last_before(trail->excerpt, LIST_SAMPLES, piece.tid, place->ns + 1);

	since_ns = MAX(since_ns, place->from_ns);
	piece.state = PIECE_RUNNING;
	while (sample && sample->ns >= since_ns) {
		piece.stack = sample;
		sample = excerpt__last_before(trail->excerpt, LIST_SAMPLES, piece.tid, sample->ns);
		if (sample && sample->ns >= since_ns)
			trail__add(trail, place, piece,
				   sample->ns + (piece.stack->ns - sample->ns) / 2);
	}
	trail__add(trail, place, piece, since_ns);
}

/* Whether the thread was still in that record's run at the place's time. */
static bool goes_on(const struct record *record, const struct place *place,
		    const struct record *next_wait)
{
	return record && ((place->has_run && record->run == place->run) ||
			  (next_wait && record->run + 1 == next_wait->run));
}

void trail__add_run(struct trail *trail, struct place *place, const struct record *next_wait)
{
	uint32_t tid = place->like.tid;
	const struct record *start =
		excerpt__last_before(trail->excerpt, LIST_WAITS, tid, place->ns);
	const struct record *earliest = NULL;

	if (next_wait && next_wait->wait.left_ns == LEFT_UNSEEN)
		next_wait = NULL;
	if (goes_on(start, place, next_wait))
		earliest = start;
	/* Without its start, a run is known as far back as its samples go. */
	for (uint64_t ns = place->ns; (!start || earliest != start) && ns > place->from_ns;) {
		const struct record *sample =
			excerpt__last_before(trail->excerpt, LIST_SAMPLES, tid, ns);

		if (!goes_on(sample, place, next_wait))
			break;
		earliest = sample;
		ns = sample->ns;
	}
	if (earliest) {
		/* The later name, since a run may hold an exec. */
		place->like.comm =
			(next_wait && earliest->run + 1 == next_wait->run ? next_wait : earliest)
				->comm;
		place->like.tgid = earliest->tgid;
		add_running(trail, place, earliest->ns);
	} else if (start ?: next_wait) {
		place->like.comm = (start ?: next_wait)->comm;
		place->like.tgid = (start ?: next_wait)->tgid;
	}
	trail__add_unknown(trail, place, start ? start->ns : 0);
}

struct piece trail__waiting(const struct trail *trail, const struct place *place,
			    const struct record *wait)
{
	struct piece piece = place->like;

	piece.state = PIECE_SLEEPING;
	piece.stack =
		excerpt__at(trail->excerpt, LIST_STACKS, wait->tid, wait->ns)
			?: excerpt__at(trail->excerpt, LIST_STACKS, wait->tid, wait->wait.left_ns);
	if (!piece.stack && wait->waker == WAKER_NONE_YET)
		piece.stack = wait;
	return piece;
}

static uint32_t object_of(const struct excerpt *excerpt, const struct record *wait)
{
	const struct record *detail = excerpt__at(excerpt, LIST_DETAILS, wait->tid, wait->ns);

	return detail ? detail->detail.object : 0;
}

/* Whether the thread did little between the two, and asked nobody anything. */
static bool only_looked(const struct excerpt *excerpt, const struct record *earlier,
			uint64_t left_ns, uint64_t ran_ns)
{
	const struct record *call =
		excerpt__first_from(excerpt, LIST_CALLS, earlier->tid, earlier->ns);

	return earlier->ns >= excerpt->calls_since_ns && (!call || call->ns > left_ns) &&
	       10 * ran_ns <= earlier->wait.woken_ns - earlier->wait.left_ns;
}

uint64_t trail__sleep_began(const struct trail *trail, const struct place *place,
			    const struct record *wait)
{
	const struct excerpt *excerpt = trail->excerpt;
	uint64_t began_ns = wait->wait.left_ns, ran_ns = 0;
	uint32_t object = object_of(excerpt, wait);

	/* A poll that is still open may be the next to time out. */
	if (!object || wait->waker == WAKER_TIMER || wait->waker == WAKER_UNSEEN ||
	    (wait->waker == WAKER_NONE_YET && wait->reason == STATE_SLEEP))
		return began_ns;
	for (const struct record *later = wait, *earlier; began_ns > place->from_ns;
	     later = earlier) {
		earlier = excerpt__last_before(excerpt, LIST_WAITS, wait->tid, later->ns);
		if (!earlier || earlier->run + 1 != later->run ||
		    earlier->wait.left_ns == LEFT_UNSEEN)
			break;
		ran_ns += later->wait.left_ns - earlier->ns;
		if (earlier->waker == WAKER_PREEMPTED)
			continue;
		if (earlier->waker != WAKER_TIMER || earlier->reason != wait->reason ||
		    object_of(excerpt, earlier) != object ||
		    !only_looked(excerpt, earlier, began_ns, ran_ns))
			break;
		began_ns = MIN(began_ns, earlier->wait.left_ns);
		ran_ns = 0;
	}
	return began_ns;
}

static void add_turns(struct trail *trail, struct place *place, struct piece piece, uint32_t cpu,
		      uint64_t since_ns)
{
	while (place->ns > MAX(since_ns, place->from_ns)) {
		const struct record *turn =
			excerpt__first_from(trail->excerpt, LIST_TURNS, cpu, place->ns);
		bool is_held = turn && turn->turn.since_ns < place->ns;
		struct piece part = piece;

		if (is_held && turn->tid != piece.tid) {
			part.other_tgid = turn->tgid;
			part.other_comm = turn->comm;
		}
		if (!is_held)
			turn = excerpt__last_before(trail->excerpt, LIST_TURNS, cpu, place->ns);

		uint64_t began_ns = is_held ? turn->turn.since_ns : turn ? turn->ns : 0;

		trail__add(trail, place, part, MAX(began_ns, since_ns));
	}
}

/* The accounts say only how much was throttled. It is put first, since a queue follows a release.
 */
void trail__add_runnable(struct trail *trail, struct place *place, const struct record *wait)
{
	const struct record *detail =
		excerpt__at(trail->excerpt, LIST_DETAILS, wait->tid, wait->ns);
	struct piece piece = trail__waiting(trail, place, wait);
	uint64_t woken_ns = wait->wait.woken_ns;

	piece.state = PIECE_RUNNABLE;
	if (detail) {
		add_turns(trail, place, piece, detail->detail.cpu,
			  woken_ns + detail->detail.throttled_ns);
		piece.state = PIECE_THROTTLED;
	}
	trail__add(trail, place, piece, woken_ns);
}

static enum piece_state state_of_sleep(const struct record *wait)
{
	if (wait->reason == STATE_DISK || wait->waker == WAKER_DISK ||
	    (wait->reason == STATE_PAGING && wait->waker == WAKER_INTERRUPT))
		return PIECE_DISK;
	if (wait->waker == WAKER_UNSEEN)
		return PIECE_UNKNOWN;
	if (wait->waker == WAKER_TIMER)
		return PIECE_TIMER;
	return wait__ended_by_packet(wait) ? PIECE_NETWORK : PIECE_SLEEPING;
}

struct piece trail__last_wait(const struct trail *trail, const struct place *place,
			      const struct record *wait)
{
	const struct record *detail =
		excerpt__at(trail->excerpt, LIST_DETAILS, wait->tid, wait->ns);
	struct piece piece = trail__waiting(trail, place, wait);

	piece.state = state_of_sleep(wait);
	if (piece.state == PIECE_TIMER && (wait->reason == STATE_LOCK || wait->reason == STATE_IO))
		piece.doubts |= DOUBT_TIMEOUT;
	if (piece.state == PIECE_NETWORK) {
		const struct record *call = exchange__call_after(trail->excerpt, wait);

		piece.peer = call && call->call.peer_port ? call : NULL;
	}
	if (wait->waker >= WAKER_STRANGER && detail) {
		piece.other_tgid = detail->tgid;
		piece.other_comm = *detail->comm ? detail->comm : NULL;
	} else if (wait->waker == WAKER_STRANGER || wait->waker == WAKER_STRANGERS_PACKET) {
		piece.other_tgid = wait->wait.stranger_tgid;
	}
	return piece;
}

/* Preemption cuts work into runs too short for a sample each, so one serves until the next sleep.
 */
static void lend_samples(struct path *path)
{
	const struct piece *lender = NULL;

	VEC_FOR_EACH(&path->pieces, piece) {
		if (lender &&
		    (piece->state > PIECE_THROTTLED || piece->tid != lender->tid ||
		     piece->held_up != lender->held_up || piece->is_queued != lender->is_queued))
			lender = NULL;
		if (piece->state == PIECE_RUNNING && piece->stack)
			lender = piece;
		else if (piece->state == PIECE_RUNNING && lender)
			piece->stack = lender->stack;
	}
}

void trail__finish(struct trail *trail)
{
	struct piece *pieces = trail->path->pieces.items;

	lend_samples(trail->path);
	for (size_t i = 0, j = trail->path->pieces.count; i + 1 < j; i++, j--) {
		struct piece first = pieces[i];

		pieces[i] = pieces[j - 1];
		pieces[j - 1] = first;
	}
	lend_samples(trail->path);
}

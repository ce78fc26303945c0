#include "libtrace/path/exchanges.h"

#include "libtrace/base/macros.h"

/* A server may leave a message's end unread while it works, as PHP-FPM does. */
#define MAX_UNREAD_BYTES (64 << 10)

const struct record *exchange__call_after(const struct excerpt *excerpt, const struct record *wait)
{
	const struct record *call = excerpt__first_from(excerpt, LIST_CALLS, wait->tid, wait->ns);

	if (!call || wait->ns < excerpt->calls_since_ns)
		return NULL;
	while (wait->run != call->run) {
		uint32_t run = wait->run + 1;

		wait = excerpt__first_from(excerpt, LIST_WAITS, wait->tid, wait->ns + 1);
		if (!wait || wait->run != run || wait->waker != WAKER_PREEMPTED)
			return NULL;
	}
	return call;
}

bool exchange__serves_several(const struct excerpt *excerpt, uint32_t tid, uint64_t socket,
			      uint64_t from_ns, uint64_t to_ns)
{
	const struct record *call;

	while ((call = excerpt__last_before(excerpt, LIST_CALLS, tid, to_ns)) &&
	       call->ns > from_ns) {
		if (call->call.is_accepted && socket && call->call.socket != socket)
			return true;
		if (call->call.is_accepted)
			socket = call->call.socket;
		to_ns = call->ns;
	}
	return false;
}

static bool is_called_between(const struct excerpt *excerpt, enum excerpt_list list,
			      const struct record *call, uint64_t to_ns)
{
	const struct record *next =
		excerpt__first_from(excerpt, list, call->call.socket, call->ns + 1);

	return next && next->ns <= to_ns;
}

const struct record *exchange__first_unanswered(const struct excerpt *excerpt, uint32_t tid,
						uint64_t from_ns, uint64_t to_ns)
{
	const struct record *ask;

	while ((ask = excerpt__first_from(excerpt, LIST_CALLS, tid, from_ns)) && ask->ns < to_ns) {
		if (!ask->call.is_inbound && !ask->call.is_accepted && ask->call.token &&
		    !is_called_between(excerpt, LIST_READS, ask, to_ns) &&
		    !is_called_between(excerpt, LIST_WRITES, ask, to_ns))
			return ask;
		from_ns = ask->ns + 1;
	}
	return NULL;
}

const struct record *exchange__reader_of(const struct excerpt *excerpt, const struct record *write)
{
	const struct call_record *call = &write->call;

	if (!call->token)
		return NULL;

	/* On another CPU, the read can be recorded first. Only TCP's tokens tell it even so. */
	const struct record *read = excerpt__first_from(excerpt, LIST_READS_BY_TOKEN,
							excerpt__token(call->is_tcp, call->token),
							call->is_tcp ? 0 : write->ns);

	if (read || !call->is_tcp)
		return read;
	read = excerpt__last_before(excerpt, LIST_READS_BY_PORT, call->own_port, UINT64_MAX);
	if (!read || call->token - read->call.token > MAX_UNREAD_BYTES)
		return NULL;
	/* If that was answered, it was of the message before. */
	return is_called_between(excerpt, LIST_WRITES, read, UINT64_MAX) ? NULL : read;
}

static const struct record *find_answer(const struct excerpt *excerpt,
					const struct exchange *exchange)
{
	const struct call_record *read = &exchange->read->call;
	uint64_t token = excerpt__token(read->is_tcp, read->token), asked_ns = exchange->asked_ns;

	if (!read->token) /* UDP */
		return NULL;
	if (!read->is_tcp) {
		const struct record *write = excerpt__last_before(excerpt, LIST_WRITES_BY_TOKEN,
								  token, exchange->read->ns);

		return write && write->ns >= asked_ns ? write : NULL;
	}
	/* A FIN that comes with the last bytes takes a number too. */
	return excerpt__first_from(excerpt, LIST_WRITES_BY_TOKEN, token, asked_ns)
		       ?: excerpt__first_from(excerpt, LIST_WRITES_BY_TOKEN,
					      excerpt__token(true, read->token - 1), asked_ns);
}

/*
 * A remote reply had not come when the thread was woken, if it was waiting for that socket. An
 * event loop waits for all of its sockets at once.
 */
static bool time_remote_reply(const struct excerpt *excerpt, struct exchange *exchange,
			      bool is_event_loop)
{
	const struct record *sleep = exchange->sleep;

	if (!sleep || !wait__ended_by_packet(sleep) || !exchange->read->call.peer_port)
		return false;

	const struct record *first = exchange__call_after(excerpt, sleep);

	exchange->arrived_ns = sleep->wait.woken_ns;
	if (first && first->call.socket == exchange->read->call.socket)
		return sleep->waker != WAKER_THREADS_PACKET; /* or the wakeup leads further */
	return is_event_loop;
}

/*
 * A server that slept through the oldest call that is kept had read the message before that sleep,
 * unless it read it later.
 */
static uint64_t latest_lost_ask_ns(const struct excerpt *excerpt, const struct record *answer)
{
	uint64_t ns = excerpt->calls_since_ns;
	const struct record *wait = excerpt__first_from(excerpt, LIST_WAITS, answer->tid, ns);

	if (!wait || wait->wait.left_ns <= LEFT_BEFORE_BIRTH ||
	    excerpt__last_before(excerpt, LIST_READS, answer->call.socket, answer->ns))
		return ns;
	return MIN(ns, wait->wait.left_ns);
}

static bool complete(const struct excerpt *excerpt, struct exchange *exchange, uint64_t from_ns,
		     bool is_event_loop)
{
	const struct record *read = exchange->read;

	if (!read->call.is_inbound || read->call.is_accepted)
		return false;
	exchange->ask = excerpt__last_before(excerpt, LIST_WRITES, read->call.socket, read->ns);

	const struct record *ask = exchange->ask;

	/* Any other thread's wakeups lead to the server by themselves. */
	if (!ask && !is_event_loop)
		return false;
	/* The address may have been another socket's. */
	if (ask && (ask->tgid != read->tgid || ask->call.is_accepted ||
		    ask->call.peer_port != read->call.peer_port))
		return false;
	exchange->asked_ns = ask ? ask->ns : excerpt->calls_since_ns;
	if (exchange->asked_ns < from_ns + !ask)
		return false;
	exchange->answer = find_answer(excerpt, exchange);
	if (exchange->answer)
		exchange->arrived_ns = MIN(exchange->answer->ns, read->ns);
	else if (!time_remote_reply(excerpt, exchange, is_event_loop))
		return false;
	if (!ask && exchange->answer)
		exchange->asked_ns = MAX(latest_lost_ask_ns(excerpt, exchange->answer), from_ns);
	return exchange->arrived_ns > exchange->asked_ns && exchange->arrived_ns <= read->ns;
}

static const struct record *last_sleep(const struct excerpt *excerpt, uint32_t tid,
				       uint64_t from_ns, uint64_t to_ns)
{
	const struct record *wait;

	while ((wait = excerpt__last_before(excerpt, LIST_WAITS, tid, to_ns)) &&
	       wait->ns > from_ns) {
		if (wait->waker != WAKER_PREEMPTED)
			return wait;
		to_ns = wait->ns;
	}
	return NULL;
}

/*
 * A thread with one job needed the reply that came last. An event loop's replies are for many
 * requests, and of those a slow one is taken to have had the longest exchange.
 */
bool exchange__find(const struct excerpt *excerpt, uint32_t tid, uint64_t from_ns, uint64_t to_ns,
		    bool is_event_loop, struct exchange *ret_exchange)
{
	const struct record *call = excerpt__last_before(excerpt, LIST_CALLS, tid, to_ns + 1);

	if (!call || call->ns <= from_ns)
		return false;

	const struct record *sleep = last_sleep(excerpt, tid, from_ns, to_ns);
	uint64_t best = 0;

	for (; call && call->ns > from_ns + best && (!sleep || call->ns >= sleep->ns);
	     call = excerpt__last_before(excerpt, LIST_CALLS, tid, call->ns)) {
		struct exchange exchange = { .read = call, .sleep = sleep };

		if (!complete(excerpt, &exchange, from_ns, is_event_loop))
			continue;

		uint64_t score =
			exchange.arrived_ns - (is_event_loop ? exchange.asked_ns : from_ns);

		if (score > best) {
			best = score;
			*ret_exchange = exchange;
		}
	}
	return best;
}

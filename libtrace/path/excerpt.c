#include "libtrace/path/excerpt.h"

#include "libtrace/base/macros.h"

/* The top bits of a socket's address say nothing. */
static uint64_t key_of(enum excerpt_list list, uint64_t id)
{
	return id << 4 | list;
}

void excerpt__add(struct excerpt *excerpt, const struct record *record)
{
	if (!record->tid) /* all threads outside the tool's PID namespace have that id */
		return;
	VEC_PUSH(&excerpt->records, *record);
	if (record->kind != RECORD_CALL)
		excerpt->records.items[excerpt->records.count - 1].comm[COMM_SIZE - 1] = '\0';
}

static void enter(struct excerpt *excerpt, enum excerpt_list list, uint64_t id,
		  const struct record *record)
{
	VEC_PUSH(&excerpt->index, (struct excerpt_entry){ key_of(list, id), record });
}

static void enter_call(struct excerpt *excerpt, const struct record *record)
{
	const struct call_record *call = &record->call;

	enter(excerpt, LIST_CALLS, record->tid, record);
	enter(excerpt, call->is_inbound ? LIST_READS : LIST_WRITES, call->socket, record);
	enter(excerpt, call->is_inbound ? LIST_READS_BY_TOKEN : LIST_WRITES_BY_TOKEN,
	      excerpt__token(call->is_tcp, call->token), record);
	if (call->is_tcp && call->is_inbound && call->is_accepted)
		enter(excerpt, LIST_READS_BY_PORT, call->peer_port, record);
}

static int by_list_and_time(const void *first, const void *second)
{
	const struct excerpt_entry *a = first, *b = second;

	return COMPARE(a->list_and_id, b->list_and_id) ?: COMPARE(a->record->ns, b->record->ns)
			?: COMPARE(a->record->run, b->record->run);
}

void excerpt__index(struct excerpt *excerpt)
{
	static const enum excerpt_list of_thread[] = { [RECORD_WAIT] = LIST_WAITS,
						       [RECORD_DETAIL] = LIST_DETAILS,
						       [RECORD_STACK] = LIST_STACKS,
						       [RECORD_SAMPLE] = LIST_SAMPLES };

	excerpt->index.count = 0;
	VEC_FOR_EACH(&excerpt->records, record) {
		if (record->kind == RECORD_TURN)
			enter(excerpt, LIST_TURNS, record->turn.cpu, record);
		else if (record->kind == RECORD_CALL && record->ns >= excerpt->calls_since_ns)
			enter_call(excerpt, record);
		else if (record->kind >= RECORD_WAIT && record->kind < ARRAY_SIZE(of_thread))
			enter(excerpt, of_thread[record->kind], record->tid, record);
		if (record->kind == RECORD_WAIT && record->wait.left_ns == LEFT_BEFORE_BIRTH)
			enter(excerpt, LIST_BIRTHS, record->tid, record);
	}
	VEC_SORT(&excerpt->index, by_list_and_time);
}

void excerpt__done(struct excerpt *excerpt)
{
	VEC_DONE(&excerpt->records);
	VEC_DONE(&excerpt->index);
	excerpt->calls_since_ns = 0;
}

static size_t count_before(const struct excerpt *excerpt, uint64_t key, uint64_t ns)
{
	size_t low = 0, high = excerpt->index.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct excerpt_entry *entry = &excerpt->index.items[middle];

		if (entry->list_and_id < key ||
		    (entry->list_and_id == key && entry->record->ns < ns))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct record *record_at(const struct excerpt *excerpt, uint64_t key, size_t place)
{
	if (place >= excerpt->index.count || excerpt->index.items[place].list_and_id != key)
		return NULL;
	return excerpt->index.items[place].record;
}

const struct record *excerpt__last_before(const struct excerpt *excerpt, enum excerpt_list list,
					  uint64_t id, uint64_t ns)
{
	return record_at(excerpt, key_of(list, id),
			 count_before(excerpt, key_of(list, id), ns) - 1);
}

const struct record *excerpt__first_from(const struct excerpt *excerpt, enum excerpt_list list,
					 uint64_t id, uint64_t ns)
{
	return record_at(excerpt, key_of(list, id), count_before(excerpt, key_of(list, id), ns));
}

const struct record *excerpt__at(const struct excerpt *excerpt, enum excerpt_list list, uint64_t id,
				 uint64_t ns)
{
	const struct record *record = excerpt__first_from(excerpt, list, id, ns);

	return record && record->ns == ns ? record : NULL;
}

#include "libtrace/stacks/tally.h"

#include <string.h>

#include "libtrace/base/macros.h"

/* An entry of two words, with its share of a table's slots and slack. */
#define ENTRY_BYTES 32
#define USUAL_NAME_BYTES 32
/* In the other half of a stack. */
#define USUAL_OTHER_WORDS 16
/* Each walk that BPF leaves unfinished has an id of its own, as has each sleeping thread. */
#define SPARE_IDS (1 << 20)

/* What many records have in common: a thread without its stacks, or a peer with them. */
struct party {
	struct tally_task task;
	uint64_t service;
};

struct record {
	const struct stored_stack *kernel, *user;
	uint64_t tag;
	uint32_t thread, peer; /* among the parties */
};

void tally__init(struct tally *tally, size_t max_stacks, size_t max_records)
{
	*tally = (struct tally){
		.max_stacks = max_stacks,
		.max_records = max_records,
		.records = TABLE_OF(struct record, uint64_t),
		.parties = TABLE_OF(struct party, uint32_t),
	};
	stack_store__init(&tally->store, 2 * max_stacks + SPARE_IDS);
}

void tally__done(struct tally *tally)
{
	stack_store__done(&tally->store);
	table__done(&tally->records);
	table__done(&tally->parties);
	report_cost__done(&tally->cost);
}

static size_t record_bytes(struct tally *tally, const struct tally_key *key, size_t words)
{
	return sizeof(struct record) + ENTRY_BYTES +
	       report_cost__add(&tally->cost, key, words, words * USUAL_NAME_BYTES);
}

static size_t stored_bytes(const struct stack_store *store)
{
	return store->stacks.bytes + (store->stacks.count + store->words.count) * ENTRY_BYTES;
}

/* Its weight may not come until the end, so a record is paid for with it. */
static void charge_stack(struct tally *tally, size_t bytes, size_t words, size_t new_words)
{
	size_t record = record_bytes(tally, NULL, words + USUAL_OTHER_WORDS);
	size_t named =
		tally->named_word_bytes ? words * tally->named_word_bytes + 3UL * ENTRY_BYTES : 0;

	tally->prepaid_bytes += record;
	allowance__charge(&tally->allowance, bytes + ENTRY_BYTES,
			  record + named + new_words * (FRAME_NAMING_BYTES + FRAME_FORMAT_BYTES));
}

static bool admits_stack(void *context)
{
	struct tally *tally = context;

	return tally->store.stacks.count < tally->max_stacks &&
	       allowance__admits_stack(&tally->allowance);
}

const struct stored_stack *tally__intern(struct tally *tally, const struct raw_stack *stack)
{
	struct stack_store *store = &tally->store;
	size_t old_bytes = stored_bytes(store), old_words = store->words.count;
	const struct stored_stack *stored = stack_store__intern(store, stack, admits_stack, tally);

	if (stored_bytes(store) > old_bytes)
		charge_stack(tally, stored_bytes(store) - old_bytes, stack->count,
			     store->words.count - old_words);
	return stored;
}

bool tally__translate(const struct tally *tally, const struct task_stack_ids *ids,
		      struct tally_task *ret_task)
{
	ret_task->tgid = ids->tgid;
	ret_task->tid = ids->tid;
	memcpy(ret_task->comm, ids->comm, COMM_SIZE);
	return stack_store__find(&tally->store, ids->kernel, &ret_task->kernel) &&
	       stack_store__find(&tally->store, ids->user, &ret_task->user);
}

static size_t count_words(const struct tally_task *task)
{
	return 1 + stored_stack__count(task->kernel) + stored_stack__count(task->user);
}

static void charge_record(struct tally *tally, const struct tally_key *key)
{
	size_t bytes = record_bytes(tally, key, count_words(&key->task) + count_words(&key->peer));
	size_t prepaid = MIN(bytes, tally->prepaid_bytes);

	tally->prepaid_bytes -= prepaid;
	allowance__charge(&tally->allowance, 0, bytes - prepaid);
}

/* UINT32_MAX, which no record has, for one that is new and may not be added. */
static uint32_t number_party(struct tally *tally, const struct party *party, bool may_add)
{
	const uint32_t *known = table__find(&tally->parties, party);

	if (known || !may_add)
		return known ? *known : UINT32_MAX;

	uint32_t number = tally->parties.count;

	allowance__charge(&tally->allowance, sizeof(*party) + ENTRY_BYTES, 0);
	return *(uint32_t *)table__insert(&tally->parties, party, NULL) = number;
}

static struct record pack_key(struct tally *tally, const struct tally_key *key, bool may_add)
{
	struct party thread = { key->task, key->service }, peer = { key->peer, 0 };
	struct record record = { key->task.kernel, key->task.user, .tag = key->tag };

	thread.task.kernel = thread.task.user = NULL;
	record.thread = number_party(tally, &thread, may_add);
	record.peer = number_party(tally, &peer, may_add);
	return record;
}

void tally__add(struct tally *tally, const struct tally_key *key, uint64_t weight)
{
	struct record record = pack_key(tally, key, false);
	uint64_t *total = table__find(&tally->records, &record);

	if (!total && tally->records.count < tally->max_records &&
	    (tally->prepaid_bytes || allowance__admits_record(&tally->allowance))) {
		charge_record(tally, key);
		record = pack_key(tally, key, true);
		total = table__insert(&tally->records, &record, NULL);
	}
	*(total ?: &tally->overflow.records) += weight;
}

uint64_t tally__record(const struct tally *tally, size_t index, struct tally_key *ret_key)
{
	const struct record *record = table__key(&tally->records, index);
	const struct party *thread = table__key(&tally->parties, record->thread);
	const struct party *peer = table__key(&tally->parties, record->peer);

	*ret_key = (struct tally_key){ thread->task, peer->task, record->tag, thread->service };
	ret_key->task.kernel = record->kernel;
	ret_key->task.user = record->user;
	return *(const uint64_t *)table__value(&tally->records, index);
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

void tally__sort(struct tally *tally)
{
	table__sort(&tally->records, heaviest_first);
}

void tally__cut(struct tally *tally, size_t count)
{
	while (tally->records.count > count) {
		size_t last = tally->records.count - 1;

		tally->overflow.records += *(uint64_t *)table__value(&tally->records, last);
		table__remove(&tally->records, table__key(&tally->records, last));
		tally->allowance.has_refused = true;
	}
}

void tally__reset(struct tally *tally)
{
	table__done(&tally->records);
	table__done(&tally->parties);
	report_cost__done(&tally->cost);
	tally->overflow = (struct tally_overflow){};
	tally->prepaid_bytes = 0;
	allowance__settle(&tally->allowance, stored_bytes(&tally->store));
}

void tally__evict_stacks(struct tally *tally, void (*carry)(void *context, struct raw_stack *stack),
			 void *context)
{
	struct tally_overflow overflow = tally->overflow;

	stack_store__evict_stacks(&tally->store, carry, context);
	tally__reset(tally);
	tally->overflow = overflow;
}

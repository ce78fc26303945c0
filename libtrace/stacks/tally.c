#include "libtrace/stacks/tally.h"
#include "libtrace/profile/stack_profile.h"

#include <string.h>

/* An entry of two words, with its share of a table's slots and slack. */
#define ENTRY_BYTES 32
/* The header that a pool gives an item, and its entry. */
#define POOLED_BYTES (24 + ENTRY_BYTES)
#define SAMPLE_BYTES (sizeof(struct sample) + 2 * sizeof(struct task_stacks))
#define USUAL_NAME_BYTES 32
/* In the other half of a stack. */
#define USUAL_OTHER_WORDS 16
/* Each walk that BPF leaves unfinished has an id of its own, as has each sleeping thread. */
#define SPARE_IDS (1 << 20)

void tally__init(struct tally *tally, size_t max_stacks, size_t max_records)
{
	*tally = (struct tally){
		.max_stacks = max_stacks,
		.max_records = max_records,
		.records = TABLE_OF(struct tally_key, uint64_t),
		.words = TABLE_OF(uint64_t, bool),
	};
	stack_store__init(&tally->store, 2 * max_stacks + SPARE_IDS);
}

void tally__done(struct tally *tally)
{
	stack_store__done(&tally->store);
	table__done(&tally->records);
	table__done(&tally->words);
	report_cost__done(&tally->cost);
}

static size_t record_bytes(struct tally *tally, const struct tally_key *key, size_t words)
{
	return sizeof(*key) + ENTRY_BYTES + SAMPLE_BYTES +
	       report_cost__add(&tally->cost, key, words, words * USUAL_NAME_BYTES);
}

/* Its weight may not come until the end, so a record is paid for with it. */
static void charge_stack(struct tally *tally, const struct raw_stack *stack)
{
	size_t known = tally->words.count;

	for (uint32_t i = 0; i < stack->count; i++)
		table__insert(&tally->words, &stack->words[i], NULL);

	size_t fresh = tally->words.count - known;
	size_t record = record_bytes(tally, NULL, stack->count + USUAL_OTHER_WORDS);

	tally->prepaid_bytes += record;
	allowance__charge(&tally->allowance,
			  raw_stack__size(stack) + POOLED_BYTES + (1 + fresh) * ENTRY_BYTES,
			  record + stack->count * tally->named_word_bytes + ENTRY_BYTES +
				  fresh * (FRAME_NAMING_BYTES + FRAME_FORMAT_BYTES));
}

const struct raw_stack *tally__intern(struct tally *tally, const struct raw_stack *stack)
{
	const struct raw_stack *known =
		pool__find(&tally->store.stacks, stack, raw_stack__size(stack));

	if (known || tally->store.stacks.by_hash.count >= tally->max_stacks ||
	    !allowance__admits_stack(&tally->allowance))
		return known;
	charge_stack(tally, stack);
	return pool__intern(&tally->store.stacks, stack, raw_stack__size(stack));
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
	return 1 + (task->kernel ? task->kernel->count : 0) + (task->user ? task->user->count : 0);
}

static void charge_record(struct tally *tally, const struct tally_key *key)
{
	size_t bytes = record_bytes(tally, key, count_words(&key->task) + count_words(&key->peer));
	size_t prepaid = MIN(bytes, tally->prepaid_bytes);

	tally->prepaid_bytes -= prepaid;
	allowance__charge(&tally->allowance, 0, bytes - prepaid);
}

void tally__add(struct tally *tally, const struct tally_key *key, uint64_t weight)
{
	uint64_t *total = table__find(&tally->records, key);

	if (!total && tally->records.count < tally->max_records &&
	    (tally->prepaid_bytes || allowance__admits_record(&tally->allowance))) {
		charge_record(tally, key);
		total = table__insert(&tally->records, key, NULL);
	}
	*(total ?: &tally->overflow.records) += weight;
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
	report_cost__done(&tally->cost);
	tally->overflow = (struct tally_overflow){};
	tally->prepaid_bytes = 0;
	allowance__settle(&tally->allowance, tally->store.stacks.bytes);
}

void tally__evict_stacks(struct tally *tally, void (*carry)(void *context, struct raw_stack *stack),
			 void *context)
{
	struct tally_overflow overflow = tally->overflow;

	stack_store__evict_stacks(&tally->store, carry, context);
	table__done(&tally->words);
	tally__reset(tally);
	tally->overflow = overflow;
}

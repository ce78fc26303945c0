#include "libtrace/leak/census_log.h"

#include "libtrace/base/clock.h"

#define FIRST_PERIOD_NS (200 * NSEC_PER_MSEC)

struct census_key {
	uint64_t address_space, stack;
};

void census_log__start(struct census_log *log, uint64_t start_ns, uint64_t old_ns)
{
	*log = (struct census_log){ old_ns, .timeline.start_ns = start_ns,
				    .period_ns = FIRST_PERIOD_NS,
				    .due_ns = start_ns + FIRST_PERIOD_NS };
}

void census_log__done(struct census_log *log)
{
	while (log->timeline.count)
		table__done(&log->censuses[--log->timeline.count]);
}

bool census_log__is_old(const struct census_log *log, const struct block *block)
{
	return !log->old_ns || block->born_ns + log->old_ns <= log->timeline.now_ns;
}

static void add_amount(struct amount *sum, uint64_t amount, bool is_old)
{
	sum->all += amount;
	sum->old += is_old ? amount : 0;
}

static void drop_every_other(struct census_log *log)
{
	struct timeline *timeline = &log->timeline;

	timeline->count /= 2;
	for (size_t i = 0; i < timeline->count; i++) {
		table__done(&log->censuses[2 * i]);
		log->censuses[i] = log->censuses[2 * i + 1];
		timeline->census_ns[i] = timeline->census_ns[2 * i + 1];
	}
	log->period_ns *= 2;
}

void census_log__take_census(struct census_log *log, const struct block_list *list, uint64_t now_ns)
{
	struct timeline *timeline = &log->timeline;
	struct table census = TABLE_OF(struct census_key, struct amount);

	timeline->now_ns = now_ns;
	VEC_FOR_EACH(list, held) {
		struct census_key key = { held->key.address_space, held->block.stack };

		if (held->block.born_ns <= now_ns)
			add_amount(table__insert(&census, &key, NULL),
				   held->block.size * held->block.weight,
				   census_log__is_old(log, &held->block));
	}
	log->censuses[timeline->count] = census;
	timeline->census_ns[timeline->count++] = now_ns;
	if (timeline->count == MAX_CENSUSES)
		drop_every_other(log);
	log->due_ns = now_ns + log->period_ns;
}

void census_log__hold_stacks(const struct census_log *log, struct stack_store *store)
{
	for (size_t i = 0; i < log->timeline.count; i++) {
		TABLE_FOR_EACH(&log->censuses[i], j) {
			const struct census_key *key = table__key(&log->censuses[i], j);

			stack_store__hold(store, key->stack);
		}
	}
}

static struct holder find_holder(const struct stack_store *store, struct census_key key)
{
	struct holder holder = { .address_space = key.address_space };

	holder.is_lost = !stack_store__find(store, key.stack, &holder.stack);
	return holder;
}

struct holder holder__of(const struct stack_store *store, const struct held_block *held)
{
	return find_holder(store,
			   (struct census_key){ held->key.address_space, held->block.stack });
}

static void add_block(const struct census_log *log, struct finding *finding,
		      const struct block *block)
{
	struct holding *holding = &finding->holding;
	uint64_t bytes = block->size * block->weight;
	bool is_old = census_log__is_old(log, block);

	finding->kind = block->kind;
	finding->is_sampled |= block->weight > 1;
	if (!holding->blocks.all || block->born_ns < holding->first_born_ns)
		holding->first_born_ns = block->born_ns;
	add_amount(&holding->bytes, bytes, is_old);
	add_amount(&holding->blocks, block->weight, is_old);
	for (size_t i = log->timeline.count; i-- && block->born_ns <= log->timeline.census_ns[i];)
		holding->surviving_bytes[i] += bytes;
}

struct table census_log__gather(const struct census_log *log, const struct block_list *list,
				const struct stack_store *store)
{
	struct table findings = TABLE_OF(struct holder, struct finding);

	VEC_FOR_EACH(list, held) {
		struct holder holder = holder__of(store, held);

		add_block(log, table__insert(&findings, &holder, NULL), &held->block);
	}
	for (size_t i = 0; i < log->timeline.count; i++) {
		const struct table *census = &log->censuses[i];

		TABLE_FOR_EACH(census, j) {
			struct holder holder = find_holder(
				store, *(const struct census_key *)table__key(census, j));
			struct finding *finding = table__find(&findings, &holder);
			const struct amount *bytes = table__value(census, j);

			if (finding) {
				finding->holding.earlier_bytes[i].all += bytes->all;
				finding->holding.earlier_bytes[i].old += bytes->old;
			}
		}
	}
	return findings;
}

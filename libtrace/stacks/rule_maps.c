#include "libtrace/stacks/rule_maps.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/maps.h"

/* Capacities for one small program. Rules do not scale: it may load more, and they must fit. */
#define CHUNKS 2048
#define ROW_PAGES 1024

/* Walks are finished here while rows are being moved, so that is not done for fewer. */
#define FEW_DEAD_ROWS 65536

/* One part in so many of the time, with some saved for a burst. */
#define CHUNK_SHARE 8
#define CHUNK_SAVINGS_NS (48 * NSEC_PER_MSEC)

enum {
	RULE_FRAME_POINTER,
	RULE_DEAD_END,
};

static uint32_t intern_rule(struct rule_maps *maps, const struct unwind_rule *rule)
{
	uint32_t *index = table__find(&maps->rules, rule);

	if (index)
		return *index;
	if (maps->rules.count == MAX_RULES)
		return RULE_DEAD_END;
	index = table__insert(&maps->rules, rule, NULL);
	return *index = maps->rules.count - 1;
}

static void start_rules(struct rule_maps *maps)
{
	maps->rules = TABLE_OF(struct unwind_rule, uint32_t);
	maps->published_rules = 0;
	intern_rule(maps, &(struct unwind_rule){ .kind = UNWIND_KIND_FRAME_POINTER });
	intern_rule(maps, &(struct unwind_rule){ .kind = UNWIND_KIND_DEAD_END });
}

void rule_maps__init(struct rule_maps *maps, struct rule_maps_bpf bpf, size_t factor)
{
	*maps = (struct rule_maps){ .bpf = bpf,
				    .max_chunks = CHUNKS * factor,
				    .max_rows = factor * ROW_PAGES * ROWS_PER_PAGE,
				    .chunks = TABLE_OF(struct chunk_key, struct chunk_rows) };
	start_rules(maps);
	bpf_map__set_max_entries(bpf.chunks, maps->max_chunks);
	bpf_map__set_max_entries(bpf.rows, maps->max_rows / ROWS_PER_PAGE);
	bpf_map__set_max_entries(bpf.rules, MAX_RULES);
}

void rule_maps__done(struct rule_maps *maps)
{
	VEC_DONE(&maps->rows);
	table__done(&maps->chunks);
	table__done(&maps->rules);
}

/* Rows are only ever added, and the chunk's entry goes in last, so BPF never sees half of it. */
static void publish_chunk(struct rule_maps *maps, const struct chunk_key *key,
			  const struct chunk_rows *chunk)
{
	int err = 0;

	for (uint32_t index = maps->published_rules; index < maps->rules.count && !err; index++)
		err = bpf_map_update_elem(bpf_map__fd(maps->bpf.rules), &index,
					  table__key(&maps->rules, index), 0);
	for (uint32_t page = chunk->first / ROWS_PER_PAGE;
	     !err && (size_t)page * ROWS_PER_PAGE < maps->rows.count; page++) {
		size_t first = (size_t)page * ROWS_PER_PAGE;
		struct row_page rows = {};

		memcpy(rows.rows, maps->rows.items + first,
		       MIN(maps->rows.count - first, ROWS_PER_PAGE) * sizeof(rows.rows[0]));
		err = bpf_map_update_elem(bpf_map__fd(maps->bpf.rows), &page, &rows, 0);
	}
	if (err)
		return;
	maps->published_rules = maps->rules.count;
	bpf_map_update_elem(bpf_map__fd(maps->bpf.chunks), key, chunk, 0);
}

static struct chunk_rows add_rows(struct rule_maps *maps, const struct chunk_key *key,
				  const struct unwind_rows *rows)
{
	if (maps->chunks.count == maps->max_chunks ||
	    maps->rows.count + rows->count > maps->max_rows) {
		maps__start_afresh(maps->bpf.chunks, &maps->chunks);
		maps__wait_for_programs();
		maps->rows.count = 0;
	}

	struct chunk_rows chunk = { maps->rows.count, rows->count };

	VEC_FOR_EACH(rows, row)
		VEC_PUSH(&maps->rows,
			 (uint32_t)row->offset << ROW_OFFSET_SHIFT | intern_rule(maps, &row->rule));
	*(struct chunk_rows *)table__insert(&maps->chunks, key, NULL) = chunk;
	publish_chunk(maps, key, &chunk);
	return chunk;
}

/*
 * A whole chunk spares BPF the misses nearby. But walks wait for one another, a JIT's frames can
 * only be read while its process lives, and most of a large program never runs. So chunks get only
 * a share of the time and half of the room.
 */
static bool can_afford_chunk(const struct rule_maps *maps, uint64_t now_ns)
{
	return now_ns >= maps->next_chunk_ns && maps->rows.count < maps->max_rows / 2;
}

static struct chunk_rows build(struct rule_maps *maps, uint64_t word, struct unwind_table *table)
{
	struct chunk_key key = chunk_key__of_chunk(word), piece_key = chunk_key__of_piece(word);
	OWNED_VEC struct unwind_rows rows = {};

	/* The frame pointer of code that we cannot read might skip frames and look whole. */
	if (!table) {
		VEC_PUSH(&rows, (struct unwind_row){ .rule.kind = UNWIND_KIND_DEAD_END });
		return add_rows(maps, &key, &rows);
	}

	enum rule_source source = unwind_table__piece(table, word & WORD_OFFSET_MASK, &rows);
	uint64_t began_ns = clock__monotonic_ns();

	if (source == RULES_FROM_CODE ||
	    (source == RULES_FROM_TABLES && !can_afford_chunk(maps, began_ns)))
		return add_rows(maps, &piece_key, &rows);
	unwind_table__rows(table, key.chunk, &rows);
	maps->next_chunk_ns = MAX(maps->next_chunk_ns + CHUNK_SAVINGS_NS, began_ns) -
			      CHUNK_SAVINGS_NS + CHUNK_SHARE * (clock__monotonic_ns() - began_ns);
	return add_rows(maps, &key, &rows);
}

struct unwind_rule rule_maps__find(struct rule_maps *maps, uint64_t word,
				   struct unwind_table *table)
{
	struct chunk_key key = chunk_key__of_chunk(word), piece_key = chunk_key__of_piece(word);
	const struct chunk_rows *known =
		table__find(&maps->chunks, &key) ?: table__find(&maps->chunks, &piece_key);
	struct chunk_rows chunk = known ? *known : build(maps, word, table);

	while (chunk.count > 1) {
		uint32_t half = chunk.count / 2;

		if (maps->rows.items[chunk.first + half] >> ROW_OFFSET_SHIFT <= (uint16_t)word)
			chunk.first += half;
		chunk.count -= half;
	}
	return *(const struct unwind_rule *)table__key(&maps->rules, maps->rows.items[chunk.first] &
									     ROW_RULE_MASK);
}

/* Returns how many rows the others have. */
static size_t drop_orphan_chunks(struct rule_maps *maps, const struct module_numbers *numbers)
{
	size_t live_rows = 0;

	for (size_t index = maps->chunks.count; index--;) {
		struct chunk_key key = *(const struct chunk_key *)table__key(&maps->chunks, index);

		if (module_numbers__find(numbers, key.module)) {
			live_rows +=
				((struct chunk_rows *)table__value(&maps->chunks, index))->count;
			continue;
		}
		maps__set(maps->bpf.chunks, &key, NULL);
		table__remove(&maps->chunks, &key);
	}
	return live_rows;
}

/* Leaves only the chunks' own rows, and the rules that those use. No walk sees them move. */
static void pack_rows(struct rule_maps *maps)
{
	OWNED_MEM uint32_t *old_rows = TAKE_PTR(maps->rows.items);
	struct table old_rules = maps->rules;

	TABLE_FOR_EACH(&maps->chunks, index)
		maps__set(maps->bpf.chunks, table__key(&maps->chunks, index), NULL);
	++*maps->bpf.generation;
	maps__wait_for_programs();
	VEC_DONE(&maps->rows);
	start_rules(maps);
	TABLE_FOR_EACH(&maps->chunks, index) {
		struct chunk_rows *chunk = table__value(&maps->chunks, index);
		const uint32_t *rows = old_rows + chunk->first;

		chunk->first = maps->rows.count;
		for (uint32_t i = 0; i < chunk->count; i++)
			VEC_PUSH(&maps->rows,
				 (rows[i] & ~ROW_RULE_MASK) |
					 intern_rule(maps, table__key(&old_rules,
								      rows[i] & ROW_RULE_MASK)));
		publish_chunk(maps, table__key(&maps->chunks, index), chunk);
	}
	maps->kept_rules = maps->rules.count;
	table__done(&old_rules);
	log_debug("packing kept %zu rows and %zu rules", maps->rows.count, maps->rules.count);
}

void rule_maps__forget_orphans(struct rule_maps *maps, const struct module_numbers *numbers)
{
	size_t live_rows = drop_orphan_chunks(maps, numbers);
	size_t dead_rows = maps->rows.count - live_rows;

	if (dead_rows > MAX(live_rows, FEW_DEAD_ROWS) ||
	    maps->rules.count > (maps->kept_rules + MAX_RULES) / 2)
		pack_rows(maps);
}

#include "libtrace/kern/pruning.h"

#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

#define BIT(number) (1U << (number))
#define ARGUMENTS (BIT(BPF_REG_6) - BIT(BPF_REG_1))

/* Whether all that it does is to set its register. A load is left for the verifier to judge. */
static bool is_pure(const struct bpf_insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_ALU || BPF_CLASS(insn->code) == BPF_ALU64 ||
	       (insn->code == INSN_WIDE_LOAD && !insn__names_function(insn));
}

/* The registers whose values matter before the instruction, given those that do after it. */
static uint16_t needed_before(const struct bpf_insn *insn, uint16_t after)
{
	uint16_t result = BIT(insn->dst_reg), source = BIT(insn->src_reg);
	uint16_t operand = BPF_SRC(insn->code) == BPF_X ? source : 0;

	if (!insn->code || insn->code == INSN_GOTO || (is_pure(insn) && !(after & result)))
		return after;
	if (insn->code == INSN_EXIT)
		return BIT(BPF_REG_0);
	if (insn->code == INSN_CALL)
		return (after & ~BIT(BPF_REG_0)) | ARGUMENTS;
	if (insn->code == INSN_WIDE_LOAD)
		return after & ~result;
	if (is_pure(insn) && BPF_OP(insn->code) == BPF_MOV)
		return (after & ~result) | operand;
	if (is_pure(insn) || insn__is_jump(insn))
		return after | result | operand;
	if (BPF_CLASS(insn->code) == BPF_LDX)
		return (after & ~result) | source;
	if (BPF_MODE(insn->code) == BPF_MEM)
		return after | result | (BPF_CLASS(insn->code) == BPF_STX ? source : 0);
	return UINT16_MAX;
}

static uint16_t needed_after(const struct bpf_insn *insns, size_t at, const uint16_t *needed)
{
	return (insns[at].code == INSN_GOTO ? 0 : needed[at + 1]) |
	       (insn__is_jump(&insns[at]) ? needed[insn__target(&insns[at], at)] : 0);
}

/* Such as the reading of an option whose test has gone. */
static void clear_unused_results(struct bpf_insn *insns, size_t count)
{
	OWNED_MEM uint16_t *needed = mem__alloc(count + 1, sizeof(*needed));

	for (bool is_settled = false; !is_settled;) {
		is_settled = true;
		for (size_t at = count; at--;) {
			uint16_t before =
				needed_before(&insns[at], needed_after(insns, at, needed));

			is_settled &= before == needed[at];
			needed[at] = before;
		}
	}
	for (size_t at = 0; at < count; at++) {
		if (is_pure(&insns[at]) && !(needed[at + 1] & BIT(insns[at].dst_reg)))
			insns[at].code = 0;
	}
}

static void clear_idle_gotos(struct bpf_insn *insns, size_t count)
{
	for (size_t at = count, next_kept = count; at--;) {
		if (insns[at].code == INSN_GOTO && insns[at].off >= 0 &&
		    insn__target(&insns[at], at) <= next_kept)
			insns[at].code = 0;
		if (insns[at].code)
			next_kept = at;
	}
}

/* The second half of a wide load has no code of its own. */
static bool is_kept(const struct bpf_insn *insns, size_t at)
{
	return insns[at].code || (at && insns[at - 1].code == INSN_WIDE_LOAD);
}

bool pruning__shorten(const struct bpf_insn *insns, size_t count, const struct frozen_data *data,
		      struct pruned_program *ret_pruned)
{
	OWNED_MEM struct bpf_insn *spread = mem__alloc(count, sizeof(*spread));
	uint32_t *places = mem__alloc(count + 1, sizeof(*places));

	*ret_pruned = (struct pruned_program){ .places = places };
	if (!known_values__apply(insns, count, data, spread))
		return false;
	clear_unused_results(spread, count);
	clear_idle_gotos(spread, count);
	for (size_t at = 0; at < count; at++)
		places[at + 1] = places[at] + is_kept(spread, at);
	ret_pruned->count = places[count];
	ret_pruned->insns = mem__alloc(places[count], sizeof(*insns));
	for (size_t at = 0; at < count; at++) {
		struct bpf_insn insn = spread[at];

		if (insn__is_jump(&insn))
			insn.off = (int16_t)(places[insn__target(&insn, at)] - places[at] - 1);
		else if (insn__names_function(&insn))
			insn.imm = (int32_t)(places[insn__target(&insn, at)] - places[at] - 1);
		if (is_kept(spread, at))
			ret_pruned->insns[places[at]] = insn;
	}
	return true;
}

/* libbpf has filled and frozen the map by now. Returns the bytes, which the caller frees. */
static void *read_options(const struct bpf_insn *insns, size_t count, struct frozen_data *ret_data)
{
	int last_fd = -1;

	*ret_data = (struct frozen_data){ .fd = -1 };
	for (const struct bpf_insn *insn = insns; insn < insns + count; insn++) {
		if (insn->code != INSN_WIDE_LOAD || insn->src_reg != BPF_PSEUDO_MAP_VALUE ||
		    insn->imm == last_fd)
			continue;

		struct bpf_map_info map = {};
		__u32 size = sizeof(map), key = 0;

		last_fd = insn->imm;
		if (bpf_obj_get_info_by_fd(last_fd, &map, &size) ||
		    !(map.map_flags & BPF_F_RDONLY_PROG) || !text__ends_with(map.name, ".rodata"))
			continue;

		void *bytes = mem__alloc(1, map.value_size);

		if (!bpf_map_lookup_elem(last_fd, &key, bytes))
			*ret_data = (struct frozen_data){ last_fd, bytes, map.value_size };
		return bytes;
	}
	return NULL;
}

/*
 * Records of functions and of lines both begin with a place. One whose code has gone falls on the
 * place of a later one, which replaces it.
 */
static void *move_records(const struct pruned_program *pruned, const char *records, size_t size,
			  __u32 *count)
{
	char *moved = mem__alloc(*count, size);
	__u32 kept = 0, place, last_place = 0;

	for (size_t i = 0; i < *count; i++) {
		memcpy(&place, records + i * size, sizeof(place));
		place = pruned->places[place];
		if (place == pruned->count)
			break;
		kept += !kept || place != last_place;
		last_place = place;
		memcpy(moved + (kept - 1) * size, records + i * size, size);
		memcpy(moved + (kept - 1) * size, &place, sizeof(place));
	}
	*count = kept;
	return moved;
}

void pruning__apply(struct bpf_program *program, struct bpf_prog_load_opts *options)
{
	/* They must outlast this call, but not the load. */
	static void *functions, *lines;
	const struct bpf_insn *insns = bpf_program__insns(program);
	size_t count = bpf_program__insn_cnt(program);
	struct pruned_program pruned;
	struct frozen_data data;
	void *bytes = read_options(insns, count, &data);

	if (pruning__shorten(insns, count, &data, &pruned) &&
	    !bpf_program__set_insns(program, pruned.insns, pruned.count)) {
		log_debug("%s needs %zu of its %zu instructions", bpf_program__name(program),
			  pruned.count, count);
		free(functions);
		free(lines);
		options->func_info = functions =
			move_records(&pruned, options->func_info, options->func_info_rec_size,
				     &options->func_info_cnt);
		options->line_info = lines =
			move_records(&pruned, options->line_info, options->line_info_rec_size,
				     &options->line_info_cnt);
	} else {
		log_debug("%s is not pruned", bpf_program__name(program));
	}
	free(bytes);
	free(pruned.insns);
	free(pruned.places);
}

/*
 * The ends of user functions. A uretprobe would replace the return address, which breaks code that
 * reads, walks or switches its stack, so the breakpoints go on the return instructions themselves.
 */
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/probe/code/exits.h"
#include "libtrace/probe/points/points.h"
#include "libtrace/probe/code/uprobe_limits.h"

/* A function with more has them probed as its calls show them. */
#define MAX_LISTED_CALLERS 16
#define SCANNED_BYTES (1 << 20)
#define CALL_BYTES (ARCH_X86_64 ? 5 : 4)

struct callers {
	size_t entry; /* in points->all */
	size_t count;
	uint64_t return_addresses[MAX_LISTED_CALLERS];
};

static void add_exit(struct probe_points *points, const struct probe_point *entry, uint64_t address,
		     uint8_t flags)
{
	struct probe_point exit = *entry;

	exit.is_exit = true;
	exit.site_flags = (entry->site_flags & SITE_IN_GO) | flags;
	exit.address = address;
	exit.offset = 0;
	if (!address || elf_file__code_offset(entry->binary->elf, address, &exit.offset))
		VEC_PUSH(&points->exits, exit);
}

/* Any instruction may follow a call or a branch, and some must not be probed. 0 for no place. */
static uint64_t safe_place(const struct elf_file *elf, uint64_t address)
{
	int distance = uprobe_limits__safe_distance(elf, address);

	return distance < 0 ? 0 : address + (uint64_t)distance;
}

static bool is_restart(const struct exits *exits, uint64_t address)
{
	VEC_FOR_EACH(&exits->restarts, jump) {
		if (jump->address == address)
			return true;
	}
	return false;
}

/* At the entry, a loop's next turn looks just like a new call after an exception. */
static void add_restarts(struct probe_points *points, struct probe_point *entry,
			 const struct exits *exits)
{
	VEC_FOR_EACH(&exits->restarts, jump) {
		uint64_t next =
			jump->flow == INSN_BRANCH ? safe_place(entry->binary->elf, jump->next) : 0;

		entry->site_flags |= SITE_RESTARTS;
		add_exit(points, entry, jump->address, SITE_JUMPS_BACK);
		if (next && !is_restart(exits, next))
			add_exit(points, entry, next, SITE_GOES_ON);
	}
}

static bool branches_to(struct code_reader *reader, struct code_range range, uint64_t entry)
{
	for (struct instruction at = { .next = entry }; at.next < range.end;) {
		at = code_reader__decode(reader, at.next);
		if (at.target == entry && at.flow != INSN_CALL)
			return true;
	}
	return false;
}

/* Another function's jump to the entry is a tail call, and counts as a call. */
static void add_own_restarts(struct probe_points *points, struct code_reader *reader,
			     struct probe_point *entry)
{
	struct code_function function;

	if (!code_reader__function(reader, entry->address, &function) ||
	    !branches_to(reader, function.range, entry->address))
		return;

	OWNED_EXITS exits = exits__find(reader, entry->address);
	size_t kept = 0;

	VEC_FOR_EACH(&exits.restarts, jump) {
		if (code_range__contains(function.range, jump->address) &&
		    jump->address != entry->address)
			exits.restarts.items[kept++] = *jump;
	}
	exits.restarts.count = kept;
	add_restarts(points, entry, &exits);
}

void probe_points__add_loops(struct probe_points *points, size_t first)
{
	while (first < points->all.count) {
		const struct binary *binary = points->all.items[first].binary;
		OWNED(code_reader) *reader = code_reader__new(binary->elf);

		for (; first < points->all.count && points->all.items[first].binary == binary;
		     first++)
			add_own_restarts(points, reader, &points->all.items[first]);
	}
}

/* What these bytes would call, if an instruction starts with them; else 0. */
static uint64_t apparent_callee(const uint8_t *bytes, uint64_t address)
{
	int32_t word;

	memcpy(&word, bytes + CALL_BYTES - sizeof(word), sizeof(word));
	if (ARCH_X86_64)
		return bytes[0] == 0xe8 ? address + CALL_BYTES + (uint64_t)word : 0;
	if (address % 4 || (uint32_t)word >> 26 != 0x25)
		return 0;
	return address + (uint64_t)((int32_t)((uint32_t)word << 6) >> 4);
}

static void scan_for_calls(const struct elf_file *elf, const struct elf_segment *segment,
			   struct table *callees)
{
	OWNED_MEM uint8_t *bytes = mem__alloc(SCANNED_BYTES + CALL_BYTES, 1);

	for (uint64_t done = 0; done < segment->file_size; done += SCANNED_BYTES) {
		size_t size = MIN(SCANNED_BYTES + CALL_BYTES - 1, segment->file_size - done);

		if (elf_file__read(elf, segment->offset + done, bytes, size))
			return;
		for (size_t at = 0; at + CALL_BYTES <= size; at++) {
			uint64_t address = segment->address + done + at;
			uint64_t callee = apparent_callee(bytes + at, address);
			struct callers *callers = callee ? table__find(callees, &callee) : NULL;

			if (callers && callers->count++ < MAX_LISTED_CALLERS)
				callers->return_addresses[callers->count - 1] =
					address + CALL_BYTES;
		}
	}
}

/* A call that leaves for unknown code is caught where it comes back. */
static void add_callers(struct probe_points *points, struct code_reader *reader,
			const struct elf_file *elf, struct table *callees)
{
	const struct elf_segment *segment;

	for (size_t i = 0; callees->count && (segment = elf_file__segment(elf, i)); i++) {
		if (segment->type == PT_LOAD && segment->flags & PF_X)
			scan_for_calls(elf, segment, callees);
	}
	TABLE_FOR_EACH(callees, i) {
		const struct callers *callers = table__value(callees, i);

		for (size_t j = 0; callers->count <= MAX_LISTED_CALLERS && j < callers->count;
		     j++) {
			uint64_t address = callers->return_addresses[j];

			if (code_reader__follows_call(reader, address) &&
			    (address = safe_place(elf, address)))
				add_exit(points, &points->all.items[callers->entry], address,
					 SITE_IN_CALLER);
		}
	}
	TABLE_FOR_EACH(callees, i) {
		const struct callers *callers = table__value(callees, i);

		add_exit(points, &points->all.items[callers->entry], 0, SITE_IN_CALLER);
	}
}

/* Returns the index of the next file's first function. */
static size_t add_exits_of_file(struct probe_points *points, size_t index)
{
	const struct binary *binary = points->all.items[index].binary;
	OWNED(code_reader) *reader = code_reader__new(binary->elf);
	struct table callees = TABLE_OF(uint64_t, struct callers);

	for (; index < points->all.count && points->all.items[index].binary == binary; index++) {
		struct probe_point *entry = &points->all.items[index];
		OWNED_EXITS exits = exits__find(reader, entry->address);

		VEC_FOR_EACH(&exits.returns, address)
			add_exit(points, entry, *address, 0);
		if (exits.returns.count || exits.is_incomplete)
			add_restarts(points, entry, &exits);
		if (exits.is_incomplete) {
			entry->site_flags |= SITE_HIDES_EXITS;
			((struct callers *)table__insert(&callees, &entry->address, NULL))->entry =
				index;
		}
	}
	add_callers(points, reader, binary->elf, &callees);
	table__done(&callees);
	return index;
}

void probe_points__add_exits(struct probe_points *points, size_t first)
{
	while (!points->finder && first < points->all.count)
		first = add_exits_of_file(points, first);
}

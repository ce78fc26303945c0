#include "tests/unit/stepper.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/elf/elf_file.h"
#include "libtrace/sys/procmaps.h"
#include "libtrace/unwind/insn.h"
#include "tests/replay/rows.h"

#define MAX_DEPTH 128
#define MAX_COMPLAINTS 40
#define PAGE 4096

struct chunk_key {
	uint64_t mapping_start, chunk;
};

struct child {
	pid_t pid;
	struct procmaps maps;
	struct table chunks;
	uint64_t page_address; /* 0 if the page is not valid */
	uint8_t page[PAGE];
};

struct walk {
	bool is_whole, has_signal_frame;
	uint64_t pc;
	struct insn insn;
	size_t count;
	uint64_t callers[MAX_DEPTH];
};

static ssize_t read_child(const struct child *child, uint64_t address, void *buffer, size_t size)
{
	struct iovec local = { buffer, size }, remote = { (void *)address, size };

	return process_vm_readv(child->pid, &local, 1, &remote, 1, 0);
}

static bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	struct child *child = memory;
	uint64_t page_address = address - address % PAGE;

	if (address % sizeof(*word) || !page_address)
		return false;
	if (child->page_address != page_address) {
		if (read_child(child, page_address, child->page, PAGE) != PAGE)
			return false;
		child->page_address = page_address;
	}
	memcpy(word, child->page + address % PAGE, sizeof(*word));
	return true;
}

#include "bpf/abi/unwind/unwind_step.h"

static struct elf_file *open_mapping(const struct child *child, const struct procmap *mapping)
{
	if (mapping->inode)
		return elf_file__new(
			guarded_file__adopt(open(mapping->path, O_RDONLY | O_CLOEXEC)));

	size_t size = mapping->end - mapping->start;
	OWNED_MEM void *image = mem__alloc(size, 1);

	read_child(child, mapping->start, image, size);
	return elf_file__from_memory(image, size);
}

static const struct procmap *mapping_at(struct child *child, uint64_t address)
{
	if (!procmaps__find(&child->maps, address))
		procmaps__read(&child->maps, (uint32_t)child->pid, PROCMAPS_EXECUTABLE);
	return procmaps__find(&child->maps, address);
}

static const struct unwind_rule *rule_at(struct child *child, uint64_t address)
{
	const struct procmap *mapping = mapping_at(child, address);
	bool is_new;

	if (!mapping)
		return NULL;

	uint64_t offset = address - mapping->start + mapping->offset;
	struct chunk_key key = { mapping->start, offset >> UNWIND_CHUNK_BITS };
	struct unwind_rows *rows = table__insert(&child->chunks, &key, &is_new);
	OWNED(elf_file) *file = is_new ? open_mapping(child, mapping) : NULL;

	if (file) {
		OWNED(unwind_table) *table = unwind_table__new(file);

		unwind_table__rows(table, (uint32_t)key.chunk, rows);
	}
	return unwind_rows__find(rows, (uint16_t)offset);
}

static void walk_stack(struct child *child, struct walk *walk)
{
	/* ptrace's registers start as the kernel's pt_regs do. */
	struct user_regs regs;
	struct iovec into = { &regs, sizeof(regs) };
	enum unwind_result result = UNWIND_MORE;
	const struct unwind_rule *rule;
	struct unwind_state state;
	uint8_t code[INSN_MAX_SIZE];

	ptrace(PTRACE_GETREGSET, child->pid, NT_PRSTATUS, &into);
	unwind_state__start(&state, &regs);
	child->page_address = 0;

	ssize_t size = read_child(child, state.pc, code, sizeof(code));

	*walk = (struct walk){ .pc = state.pc };
	walk->insn = insn__decode((struct cursor){ .bytes = code, .size = (size_t)MAX(size, 0) });
	while (walk->count < MAX_DEPTH &&
	       (rule = rule_at(child, unwind_state__code_address(&state)))) {
		walk->has_signal_frame |= rule->kind == UNWIND_KIND_SIGNAL;
		result = unwind_step(&state, rule, child);
		if (result != UNWIND_MORE)
			break;
		walk->callers[walk->count++] = state.pc;
	}
	walk->is_whole = result == UNWIND_ROOT;
}

/* Whether `inner` has the callers of `outer`, after `extra` more. */
static bool extends(const struct walk *inner, size_t extra, const struct walk *outer)
{
	return inner->count == outer->count + extra &&
	       memcmp(inner->callers + extra, outer->callers, outer->count * sizeof(uint64_t)) == 0;
}

static bool follows(const struct walk *before, const struct walk *after)
{
	if (before->has_signal_frame != after->has_signal_frame)
		return true;
	if (before->insn.flow == INSN_CALL)
		return extends(after, 1, before) &&
		       after->callers[0] == before->pc + before->insn.size;
	if (before->insn.flow == INSN_RETURN)
		return extends(before, 1, after) && before->callers[0] == after->pc;
	return extends(after, 0, before);
}

static void complain(struct child *child, const char *problem, uint64_t pc)
{
	const struct procmap *mapping = mapping_at(child, pc);

	if (mapping)
		fprintf(stderr, "%s at %s+%#lx\n", problem, mapping->path,
			pc - mapping->start + mapping->offset);
}

static void step_to_end(struct child *child, struct stepper_result *result)
{
	struct walk before = { 0 }, after;

	while (WIFSTOPPED(result->status)) {
		long signal = WSTOPSIG(result->status) == SIGTRAP ? 0 : WSTOPSIG(result->status);

		walk_stack(child, &after);

		/* A stop for a signal comes with no instruction run. */
		bool is_wrong =
			before.is_whole && after.is_whole && !signal && !follows(&before, &after);

		if ((is_wrong || (before.is_whole && !after.is_whole)) &&
		    result->truncated + result->wrong < MAX_COMPLAINTS)
			complain(child, is_wrong ? "other callers" : "no root", after.pc);
		result->steps++;
		result->truncated += !after.is_whole;
		result->wrong += is_wrong;
		result->signal_frames += after.has_signal_frame;
		before = after;

		ptrace(PTRACE_SINGLESTEP, child->pid, NULL, signal);
		waitpid(child->pid, &result->status, 0);
	}
}

bool stepper__run(char *const argv[], struct stepper_result *ret_result)
{
	struct child child = { .chunks = TABLE_OF(struct chunk_key, struct unwind_rows) };
	char *const no_environment[] = { NULL };

	child.pid = fork();
	if (!child.pid) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
			_exit(EPERM);
		execve(argv[0], argv, no_environment);
		_exit(ENOENT);
	}
	*ret_result = (struct stepper_result){ 0 };
	waitpid(child.pid, &ret_result->status, 0);
	if (WIFEXITED(ret_result->status) && WEXITSTATUS(ret_result->status) == EPERM)
		return false;

	step_to_end(&child, ret_result);
	TABLE_FOR_EACH(&child.chunks, i)
		VEC_DONE((struct unwind_rows *)table__value(&child.chunks, i));
	table__done(&child.chunks);
	procmaps__done(&child.maps);
	return true;
}

/* The child in which libdw reads signatures. It answers one set of addresses, and ends. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "libtrace/base/log.h"
#include "libtrace/guard/child.h"
#include "libtrace/probe/values/signature.h"
#include "libtrace/sys/signals.h"

struct question {
	const uint64_t *addresses;
	size_t count;
};

/* Shared with the child, as they may be too many for a message. */
static struct signature *answers;

static void answer(size_t index, const struct signature *signature)
{
	answers[index] = *signature;
}

static int walk(struct child_call *call)
{
	const struct question *question = call->in;

	setrlimit(RLIMIT_NOFILE, &(struct rlimit){});
	return !signatures__walk(call->fds[0], call->fds[1], question->addresses, question->count,
				 answer);
}

static bool keeps_waiting(void)
{
	log_progress("reading debug information");
	return !signals__received();
}

bool signatures__read(const struct elf_file *dwarf, const struct elf_file *supplement,
		      const uint64_t *addresses, size_t count, struct signature *out)
{
	OWNED_FD int fd = elf_file__mappable_fd(dwarf);
	OWNED_FD int supplement_fd = elf_file__mappable_fd(supplement);
	struct child child = { .is_parser = true, .keeps_waiting = keeps_waiting };
	struct question question = { addresses, count };
	struct child_call call = {
		walk, { fd, supplement_fd }, .in = &question, .in_size = sizeof(question)
	};
	size_t bytes = MAX(count, 1) * sizeof(*answers);

	answers = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (answers == MAP_FAILED)
		return false;

	bool is_whole = fd >= 0 && !child__call(&child, &call);

	child__stop(&child);
	log_progress_clear();
	for (size_t i = 0; is_whole && i < count; i++) {
		is_whole = answers[i].count <= SIGNATURE_MAX_PARAMETERS;
		if (is_whole && answers[i].is_known)
			out[i] = answers[i];
	}
	munmap(answers, bytes);
	return is_whole && !elf_file__changed(dwarf);
}

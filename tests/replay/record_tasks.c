/*
 * Prints what one sample of a process's asyncio tasks reads, for tests/unit/test_replay_asyncio.c.
 * usage: record_tasks PID FILE, where FILE holds the module _asyncio.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "libtrace/runtime/peek.h"
#include "libtrace/tasks/task_runtimes.h"

static bool is_recording;

static void print_line(const char *kind, uint64_t address, const void *bytes, size_t size)
{
	printf("%s %" PRIx64 " ", kind, address);
	for (size_t i = 0; i < size; i++)
		printf("%02x", ((const uint8_t *)bytes)[i]);
	putchar('\n');
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
			 const struct iovec *far, unsigned long far_count, unsigned long flags)
{
	ssize_t done =
		syscall(SYS_process_vm_readv, pid, local, local_count, far, far_count, flags);

	/* A read of many ranges only checks what has been read. */
	if (is_recording && done > 0 && far_count == 1)
		print_line("memory", (uintptr_t)far->iov_base, local->iov_base, done);
	return done;
}

int main(int argc, char **argv)
{
	static struct task_tally tally;
	struct task_sources sources = {};
	uint64_t python[CPYTHON_OFFSETS_WORDS], module[ASYNCIO_TABLE_WORDS];
	uint32_t tgid = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	int fd = tgid ? open(argv[2], O_RDONLY | O_CLOEXEC) : -1;
	struct elf_file *elf = fd >= 0 ? elf_file__new(guarded_file__adopt(fd)) : NULL;
	const struct elf_section *section = elf ? asyncio_layout__module_table(elf) : NULL;
	struct peek peek = { .tgid = tgid, .tid = tgid };

	task_tally__init(&tally);

	struct task_runtimes *runtimes =
		task_runtimes__new(&tally, (struct task_options){ .wants_lines = true });

	if (!section || !elf_file__read_at(elf, section->address, module, sizeof(module)) ||
	    !task_runtimes__examine(runtimes, tgid, tgid, &sources) || !sources.has_asyncio ||
	    !peek__read(&peek, sources.asyncio.runtime, python, sizeof(python))) {
		fputs("record_tasks: expected the PID of a Python 3.14, and its _asyncio\n",
		      stderr);
		return 1;
	}
	print_line("python", sources.asyncio.runtime, python, sizeof(python));
	print_line("module", 0, module, sizeof(module));
	is_recording = true;
	return task_runtimes__sample(runtimes, &sources, tgid) != 0;
}

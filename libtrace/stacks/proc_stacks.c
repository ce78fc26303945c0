#include "libtrace/stacks/proc_stacks.h"

#include <fcntl.h>
#include <string.h>

#include "libtrace/base/hash.h"
#include "libtrace/guard/guard.h"

/* The last address of all, which is in no function. */
#define UNPLACED UINT64_MAX
/* Of one name, with or without a compiler's suffix. */
#define MAX_NAMESAKES 32
/* The kernel prints 64 frames at most. */
#define MAX_TEXT_BYTES 8192

void proc_stacks__done(struct proc_stacks *stacks)
{
	table__done(&stacks->starts);
}

/* Static functions may share a name, and then their sizes tell them apart. 0 if there is none. */
static uint64_t find_start(struct kernel_symbols *symbols, const char *name, uint64_t size)
{
	struct kernel_function found[MAX_NAMESAKES];
	size_t count = kernel_symbols__find(symbols, name, found, MAX_NAMESAKES);
	uint64_t start = 0;

	for (size_t i = 0; i < count; i++) {
		if (strcmp(found[i].name, name) == 0 &&
		    (!start || found[i].end - found[i].start == size))
			start = found[i].start;
	}
	return start;
}

/* A line reads "[<0>] do_nanosleep+0x6e/0x160", and may go on with a module. */
static uint64_t place_frame(struct proc_stacks *stacks, char *line)
{
	char *name = strchr(line, ' '), *plus = strchr(line, '+'), *slash;

	if (!name || !plus || plus < name)
		return UNPLACED;
	*plus = '\0';
	name++;

	uint64_t offset = strtoull(plus + 1, &slash, 16);
	uint64_t size = *slash == '/' ? strtoull(slash + 1, NULL, 16) : 0;
	uint64_t key = hash__bytes(name, strlen(name)) + size;
	bool is_new;
	uint64_t *start = table__insert(&stacks->starts, &key, &is_new);

	if (is_new)
		*start = find_start(stacks->symbols, name, size);
	return *start ? *start + offset : UNPLACED;
}

int proc_stacks__parse(struct proc_stacks *stacks, char *text,
		       uint64_t frames[static MAX_KERNEL_FRAMES])
{
	int count = 0;

	for (char *end; count < MAX_KERNEL_FRAMES && (end = strchr(text, '\n')); text = end + 1) {
		*end = '\0';
		frames[count++] = place_frame(stacks, text);
	}
	return count;
}

struct stack_file {
	uint32_t tid;
	int err;
	char text[MAX_TEXT_BYTES];
};

/* It waits for a process that is in the middle of exec. */
static void read_stack_file(void *data)
{
	struct stack_file *file = data;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/stack", file->tid);

	OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || read(fd, file->text, sizeof(file->text) - 1) < 0)
		file->err = -errno;
}

int proc_stacks__read(struct proc_stacks *stacks, uint32_t tid,
		      uint64_t frames[static MAX_KERNEL_FRAMES])
{
	struct stack_file file = { .tid = tid };
	int err = guard__call(tid, read_stack_file, &file, sizeof(file)) ?: file.err;

	/* Without CONFIG_STACKTRACE no thread has the file. */
	if (err == -ENOENT && access("/proc/self/stack", F_OK) == 0)
		return -ESRCH;
	return err ?: proc_stacks__parse(stacks, file.text, frames);
}

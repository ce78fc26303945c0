/*
 * Prints what a walk reads of a process, for the first thread that has TEXT in a frame's name.
 * usage: record PID TEXT
 *
 * A line is a kind, an address, bytes in hex, and for a rule the name of its code.
 */
#include <dirent.h>
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/pool.h"
#include "libtrace/sys/procmaps.h"
#include "tests/replay/rows.h"
#include "tests/replay/walk.h"

static uint32_t tgid;
static int memory_fd;
static struct procmaps maps;
static struct modules *modules;
static bool is_printing;

static void print_line(const char *kind, uint64_t address, const void *data, size_t size,
		       const char *name)
{
	static struct pool printed;

	if (!is_printing)
		return;

	OWNED_MEM char *hex = mem__alloc(2 * size + 1, 1);

	for (size_t i = 0; i < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)data)[i]);

	OWNED_MEM char *line = mem__printf("%s %" PRIx64 " %s%s%s", kind, address, hex,
					   name ? " " : "", name ?: "");

	if (!pool__find(&printed, line, strlen(line)))
		puts(pool__string(&printed, line));
}

/* Zeroes at the end are left out, so that a union may grow. */
static void print_struct(const char *kind, uint64_t address, const void *data, size_t size)
{
	while (size && !((const uint8_t *)data)[size - 1])
		size--;
	if (size)
		print_line(kind, address, data, size, NULL);
}

static size_t read_memory(uint64_t address, void *out, size_t size, bool is_for_name)
{
	ssize_t done = pread(memory_fd, out, size, (off_t)address);

	if (done <= 0)
		return 0;
	print_line("memory", address, out, done, NULL);
	return done;
}

static struct module *open_module(const struct procmap *map)
{
	return modules__open(modules, &(struct mapped_file){ .tgid = tgid,
							     .tid = tgid,
							     .start = map->start,
							     .end = map->end,
							     .device = map->device,
							     .inode = map->inode,
							     .path = map->path });
}

static bool is_in_elf_file(uint64_t address)
{
	const struct procmap *map = procmaps__find(&maps, address);

	return map && map->inode && module__elf(open_module(map));
}

static bool find_code(uint64_t address, struct unwind_rule *ret_rule, char ret_name[FRAME_BYTES])
{
	const struct procmap *map = procmaps__find(&maps, address);
	struct module *module = map && map->inode ? open_module(map) : NULL;
	OWNED_VEC struct unwind_rows rows = {};
	struct frame frame;

	if (map && !map->inode) {
		*ret_rule = (struct unwind_rule){ .kind = UNWIND_KIND_FRAME_POINTER };
		snprintf(ret_name, FRAME_BYTES, NO_NAME);
		print_line("rule", address, ret_rule, sizeof(*ret_rule), ret_name);
		return true;
	}
	if (!module || !module__unwind_table(module))
		return false;

	uint64_t offset = address - map->start + map->offset;

	unwind_table__rows(module__unwind_table(module), offset >> UNWIND_CHUNK_BITS, &rows);
	*ret_rule = *unwind_rows__find(&rows, offset);
	/* No call leads to a signal's trampoline, so its return address is its first byte. */
	module__resolve(module, offset + (ret_rule->kind == UNWIND_KIND_SIGNAL), &frame, 1);
	snprintf(ret_name, FRAME_BYTES, "%s", frame.name);
	print_line("rule", address, ret_rule, sizeof(*ret_rule), ret_name);
	return true;
}

static void try_runtime(const struct runtime *runtime, const struct procmap *map,
			struct start *start)
{
	struct module *module = open_module(map);
	struct runtime_build build = { .file.kind = runtime->kind };
	char reason[RUNTIME_TEXT_BYTES] = "";

	if (!module__elf(module) || !runtime->open_file(module, &build))
		return;

	uint64_t globals = runtime_file__globals(&build.file, map->start, map->end, map->offset);

	if (globals && build.file.has_chain) {
		start->file = build.file;
		start->globals = globals;
	}
	if (!globals || !runtime->open_process)
		return;

	int failure = runtime->open_process(&(struct peek){ .tgid = tgid, .tid = tgid }, &build,
					    globals, &start->process, reason);

	if (failure == -ENOENT)
		return;
	if (failure)
		errx(1, "cannot read the %s process %s", runtime->name, reason);
	start->process.kind = runtime->kind;
}

/* The thread stays stopped until the recorder exits. */
static void stop_thread(pid_t tid, struct start *start)
{
	uint64_t words[64];
	struct iovec into = { words, sizeof(words) };

	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) ||
	    waitpid(tid, NULL, __WALL) != tid || ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &into))
		err(1, "cannot stop thread %d", tid);
	/* They start as the kernel's pt_regs do. On x86-64, fs_base comes next. */
	memcpy(&start->regs, words, sizeof(start->regs));
	start->thread_pointer = words[sizeof(start->regs) / sizeof(*words)];
	into = (struct iovec){ &start->thread_pointer, sizeof(start->thread_pointer) };
	if (ARCH_ARM64 && ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &into))
		err(1, "cannot read the thread pointer of %d", tid);
}

static bool has_frame(const struct frames *frames, const char *text)
{
	for (size_t i = 0; i < frames->count; i++) {
		if (strstr(frames->names[i], text))
			return true;
	}
	return false;
}

int main(int argc, char **argv)
{
	static const struct symbol_options options;
	static struct start start;
	static struct walk walk;

	if (argc != 3)
		errx(2, "usage: record PID TEXT");
	tgid = strtoul(argv[1], NULL, 10);

	OWNED_MEM char *path = mem__printf("/proc/%u/task", tgid);
	DIR *threads = opendir(path);

	memory_fd = threads ? openat(dirfd(threads), "../mem", O_RDONLY | O_CLOEXEC) : -1;
	if (memory_fd < 0 || procmaps__read(&maps, tgid, PROCMAPS_EXECUTABLE))
		err(1, "cannot read process %u", tgid);
	modules = modules__new(&options);
	VEC_FOR_EACH(&maps.mappings, map) {
		for (size_t kind = RUNTIME_NONE + 1;
		     map->inode && kind < ARRAY_SIZE(runtimes_by_kind); kind++)
			try_runtime(runtimes_by_kind[kind], map, &start);
	}
	for (struct dirent *entry; !is_printing && (entry = readdir(threads));) {
		if (entry->d_name[0] == '.')
			continue;
		stop_thread((pid_t)strtol(entry->d_name, NULL, 10), &start);
		walk__run(&start, &walk);
		is_printing = has_frame(&walk.native, argv[2]) || has_frame(&walk.chain, argv[2]);
	}
	closedir(threads);
	if (!is_printing)
		errx(1, "no thread is in %s", argv[2]);
	print_struct("registers", start.thread_pointer, &start.regs, sizeof(start.regs));
	print_struct("file", start.globals, &start.file, sizeof(start.file));
	print_struct("process", 0, &start.process, sizeof(start.process));
	walk__run(&start, &walk);
	return 0;
}

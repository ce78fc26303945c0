#include "libtrace/sym/dwarf_worker.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/sys/descriptors.h"
#include "libtrace/sys/fd_message.h"
#include "libtrace/sys/memory_budget.h"

#define MAX_ADDED_BYTES (4LL << 30)
#define TIMEOUT_MS 30000
#define MAX_TEXT_BYTES 2048
#define NOBODY 65534

/* A slot one past the last is new, and its descriptors come with it. */
struct question {
	uint64_t slot;
	uint64_t address;
};

struct answer {
	uint32_t count;
	uint32_t has_dwarf, lacked_memory;
	struct answer_frame {
		uint32_t line;
		char symbol[MAX_TEXT_BYTES];
		char file[MAX_TEXT_BYTES / 2];
	} frames[SOURCE_MAX_FRAMES]; /* only `count` are sent */
};

struct dwarf_worker {
	pid_t child;
	int socket;
	uint32_t generation, slot_count;
	uint64_t max_data_bytes; /* the child's, or 0 */
	bool is_short_of_memory;
	struct answer answer;
};

static void set_soft_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = MIN(value, limit.rlim_max);
		setrlimit(resource, &limit);
	}
}

/* What RLIMIT_DATA counts. */
static uint64_t data_bytes(const char *statm_path)
{
	OWNED_FILE FILE *sizes = fopen(statm_path, "re");
	char pages[24];

	if (!sizes || fscanf(sizes, "%*s %*s %*s %*s %*s %23s", pages) != 1)
		return 0;
	return strtoull(pages, NULL, 10) * getpagesize();
}

static void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	syscall(SYS_capset, &header, none);
}

/* Each step narrows what a fault in libdw could do; none is needed for right answers. */
static void confine_child(uint64_t max_data_bytes)
{
	if (max_data_bytes)
		set_soft_limit(RLIMIT_DATA, max_data_bytes);
	mem__guard(NULL);
	if (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))
		drop_capabilities();
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Descriptors can be had only during this call, which keeps libdw from opening files itself. */
static bool receive_question(struct question *ret_question, int ret_fds[FD_MESSAGE_FDS])
{
	struct fd_message message = { .parts = { { ret_question, sizeof(*ret_question) } } };

	set_soft_limit(RLIMIT_NOFILE, CHILD_SOCKET);
	ssize_t size = fd_message__receive(CHILD_SOCKET, &message);
	set_soft_limit(RLIMIT_NOFILE, 0);

	memcpy(ret_fds, message.fds, sizeof(message.fds));
	return size == sizeof(*ret_question);
}

static size_t answer_size(size_t count)
{
	return offsetof(struct answer, frames) + count * sizeof(struct answer_frame);
}

static void send_answer(struct answer *answer, struct dwarf_lookup *lookup, uint64_t address)
{
	struct source_frames found = {};

	if (lookup)
		dwarf_lookup__find(lookup, address, &found);
	answer->lacked_memory = errno == ENOMEM;
	answer->count = found.count;
	answer->has_dwarf = lookup != NULL;
	for (size_t i = 0; i < found.count; i++) {
		struct answer_frame *frame = &answer->frames[i];

		frame->line = found.frames[i].line;
		snprintf(frame->symbol, sizeof(frame->symbol), "%s", found.frames[i].symbol);
		snprintf(frame->file, sizeof(frame->file), "%s", found.frames[i].file);
	}
	TEMP_FAILURE_RETRY(send(CHILD_SOCKET, answer, answer_size(found.count), MSG_NOSIGNAL));
}

static __attribute__((noreturn)) void serve(struct answer *answer)
{
	VEC(struct dwarf_lookup *) lookups = {};
	struct question question;
	int fds[FD_MESSAGE_FDS];

	while (receive_question(&question, fds) && question.slot <= lookups.count) {
		errno = 0;
		if (question.slot == lookups.count)
			VEC_PUSH(&lookups, dwarf_lookup__new(fds[0], fds[1]));
		owned__close(&fds[0]);
		owned__close(&fds[1]);
		send_answer(answer, lookups.items[question.slot], question.address);
	}
	_exit(0);
}

static bool start_child(struct dwarf_worker *worker)
{
	/* The other half is for the names that this process keeps meanwhile. */
	int64_t added = memory_budget__spare(2 * MAX_ADDED_BYTES) / 2;
	/* Under a sanitizer, this is terabytes of address space. */
	uint64_t inherited = data_bytes("/proc/self/statm");

	worker->is_short_of_memory = added < MAX_ADDED_BYTES;
	worker->max_data_bytes = inherited ? inherited + MIN(MAX(added, 0), MAX_ADDED_BYTES) : 0;

	pid_t child = fd_message__fork(&worker->socket);

	if (descriptors__note(child) < 0)
		return false;
	if (child == 0) {
		confine_child(worker->max_data_bytes);
		serve(&worker->answer);
	}
	worker->child = child;
	worker->generation++;
	worker->slot_count = 0;
	return true;
}

static void stop_child(struct dwarf_worker *worker)
{
	if (!worker->child)
		return;
	owned__close(&worker->socket);
	if (kill(worker->child, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(worker->child, NULL, 0));
	worker->child = 0;
}

struct dwarf_worker *dwarf_worker__new(void)
{
	return MEM_NEW(struct dwarf_worker);
}

void dwarf_worker__free(struct dwarf_worker *worker)
{
	if (worker)
		stop_child(worker);
	free(worker);
}

static int mappable_fd(const struct elf_file *elf)
{
	struct guarded_file *file = elf ? elf_file__source(elf) : NULL;

	return file ? guarded_file__mappable_fd(file) : -1;
}

/* The file is mapped whole, and its compressed sections are unpacked. */
static uint64_t bytes_to_open(const struct elf_file *elf)
{
	const struct elf_section *section;
	uint64_t bytes = elf ? elf_file__size(elf) : 0;

	for (size_t i = 0; elf && (section = elf_file__section(elf, i)); i++) {
		Elf64_Chdr header;

		if (section->flags & SHF_COMPRESSED && elf_file__is_64_bit(elf) &&
		    !elf_file__read(elf, section->offset, &header, sizeof(header)))
			bytes += MIN(header.ch_size, UINT32_MAX);
	}
	return bytes;
}

/* libdw passes over a section that it has no room to unpack, and does not say so. */
static bool has_room(const struct dwarf_worker *worker, const struct dwarf_source *source)
{
	char path[32];

	if (!worker->is_short_of_memory || !worker->max_data_bytes ||
	    source->generation == worker->generation)
		return true;
	snprintf(path, sizeof(path), "/proc/%d/statm", worker->child);
	return data_bytes(path) + bytes_to_open(source->elf) + bytes_to_open(source->supplement) <
	       worker->max_data_bytes;
}

static bool send_question(struct dwarf_worker *worker, struct dwarf_source *source,
			  uint64_t address)
{
	bool is_new = source->generation != worker->generation;
	OWNED_FD int fd = is_new ? mappable_fd(source->elf) : -1;
	OWNED_FD int supplement_fd = fd >= 0 ? mappable_fd(source->supplement) : -1;

	if (is_new) {
		source->generation = worker->generation;
		source->slot = worker->slot_count++;
	}

	struct question question = { source->slot, address };
	struct fd_message message = { { { &question, sizeof(question) } }, { fd, supplement_fd } };

	return fd_message__send(worker->socket, &message) > 0;
}

static bool receive_answer(struct dwarf_worker *worker)
{
	struct pollfd wait = { .fd = worker->socket, .events = POLLIN };
	struct answer *answer = &worker->answer;

	if (TEMP_FAILURE_RETRY(poll(&wait, 1, TIMEOUT_MS)) <= 0)
		return false;

	ssize_t size = recv(worker->socket, answer, sizeof(*answer), MSG_DONTWAIT);
	return size > 0 && answer->count <= SOURCE_MAX_FRAMES &&
	       (size_t)size == answer_size(answer->count);
}

void dwarf_worker__find(struct dwarf_worker *worker, struct dwarf_source *source, uint64_t address,
			struct source_frames *out)
{
	out->count = 0;
	if (source->failed || (!worker->child && !start_child(worker)))
		return;
	if (!has_room(worker, source)) {
		memory_budget__note_lost_names();
		source->failed = true;
		return;
	}
	if (!send_question(worker, source, address) || !receive_answer(worker) ||
	    worker->answer.lacked_memory) {
		/* libdw answers some failed allocations by exiting. */
		if (worker->is_short_of_memory)
			memory_budget__note_lost_names();
		stop_child(worker);
		source->failed = true;
		return;
	}

	source->failed = !worker->answer.has_dwarf || elf_file__changed(source->elf);
	for (size_t i = 0; !source->failed && i < worker->answer.count; i++) {
		struct answer_frame *frame = &worker->answer.frames[i];

		frame->symbol[sizeof(frame->symbol) - 1] = '\0';
		frame->file[sizeof(frame->file) - 1] = '\0';
		out->frames[out->count++] =
			(struct source_frame){ frame->symbol, frame->file, frame->line };
	}
}

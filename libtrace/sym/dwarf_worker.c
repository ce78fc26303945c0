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
#include "libtrace/sys/fd_message.h"

#define MAX_ADDED_BYTES (4ULL << 30)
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
	uint32_t has_dwarf;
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

/* On top of what we inherited, which under a sanitizer is terabytes of address space. */
static void limit_memory(void)
{
	OWNED_FILE FILE *sizes = fopen("/proc/self/statm", "re");
	OWNED_FD int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	char data_pages[24];

	if (sizes && fscanf(sizes, "%*s %*s %*s %*s %*s %23s", data_pages) == 1)
		set_soft_limit(RLIMIT_DATA,
			       strtoull(data_pages, NULL, 10) * getpagesize() + MAX_ADDED_BYTES);
	/* If the host runs short first, this process is the one to go. */
	if (score >= 0)
		dprintf(score, "1000");
}

static void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	syscall(SYS_capset, &header, none);
}

/* Each step narrows what a fault in libdw could do; none is needed for right answers. */
static void confine_child(void)
{
	limit_memory();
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
	pid_t child = fd_message__fork(&worker->socket);

	if (child < 0)
		return false;
	if (child == 0) {
		confine_child();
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
	if (!send_question(worker, source, address) || !receive_answer(worker)) {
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

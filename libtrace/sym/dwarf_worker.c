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

#define MAX_ADDED_BYTES (4ULL << 30)
#define TIMEOUT_MS 30000
#define MAX_TEXT_BYTES 2048
#define NOBODY 65534
#define CHILD_SOCKET 3

/* A slot one past the last is new, and its descriptors come with it. */
struct question {
	uint64_t slot;
	uint64_t address;
};

union descriptors {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(2 * sizeof(int))];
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
static void confine_child(int socket)
{
	dup2(socket, CHILD_SOCKET);
	for (int fd = 0; fd < CHILD_SOCKET; fd++)
		close(fd);
	syscall(SYS_close_range, CHILD_SOCKET + 1, ~0U, 0);

	limit_memory();
	if (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))
		drop_capabilities();
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Descriptors can be had only during this call, which keeps libdw from opening files itself. */
static bool receive_question(struct question *ret_question, int ret_fds[2])
{
	union descriptors control = {};
	struct iovec data = { ret_question, sizeof(*ret_question) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	set_soft_limit(RLIMIT_NOFILE, CHILD_SOCKET);
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(CHILD_SOCKET, &message, 0));
	set_soft_limit(RLIMIT_NOFILE, 0);

	if (size > 0 && message.msg_controllen)
		memcpy(ret_fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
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
	int fds[2] = { -1, -1 };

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
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;

	OWNED_FD int ours = ends[0];
	OWNED_FD int theirs = ends[1];
	pid_t child = fork();
	if (child < 0)
		return false;
	if (child == 0) {
		confine_child(theirs);
		serve(&worker->answer);
	}
	worker->child = child;
	worker->socket = TAKE_FD(ours);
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

static bool send_question(struct dwarf_worker *worker, struct dwarf_source *source,
			  uint64_t address)
{
	struct question question = { source->slot, address };
	struct iovec data = { &question, sizeof(question) };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
	union descriptors control = {};

	if (source->generation != worker->generation) {
		int fds[2] = { elf_file__fd(source->elf),
			       source->supplement ? elf_file__fd(source->supplement) : -1 };
		size_t size = (fds[1] < 0 ? 1 : 2) * sizeof(int);

		control.header.cmsg_len = CMSG_LEN(size);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(size);
		source->generation = worker->generation;
		question.slot = source->slot = worker->slot_count++;
	}
	return TEMP_FAILURE_RETRY(sendmsg(worker->socket, &message, MSG_NOSIGNAL)) > 0;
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

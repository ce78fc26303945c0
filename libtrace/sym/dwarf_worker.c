#include "libtrace/sym/dwarf_worker.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/sym/sandbox.h"
#include "libtrace/sys/descriptors.h"
#include "libtrace/guard/fd_message.h"
#include "libtrace/sys/memory_budget.h"

#define TIMEOUT_MS 30000
#define MAX_TEXT_BYTES 2048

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
	uint32_t generation, slot_count, forgotten_count;
	struct sandbox sandbox;
	struct answer answer;
};

/* Descriptors can be had only during this call, which keeps libdw from opening files itself. */
static bool receive_question(struct question *ret_question, int ret_fds[FD_MESSAGE_FDS])
{
	struct fd_message message = { .parts = { { ret_question, sizeof(*ret_question) } } };

	sandbox__allow_descriptors(CHILD_SOCKET);
	ssize_t size = fd_message__receive(CHILD_SOCKET, &message);
	sandbox__allow_descriptors(0);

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
	worker->sandbox = sandbox__plan();

	pid_t child = fd_message__fork(&worker->socket);

	if (descriptors__note(child) < 0)
		return false;
	if (child == 0) {
		sandbox__enter(&worker->sandbox, CHILD_SOCKET);
		serve(&worker->answer);
	}
	worker->child = child;
	worker->generation++;
	worker->slot_count = worker->forgotten_count = 0;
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

/* The child frees nothing, so it is replaced once most of what it holds is of no use. */
void dwarf_worker__forget(struct dwarf_worker *worker, const struct dwarf_source *source)
{
	if (source->generation == worker->generation &&
	    2 * ++worker->forgotten_count > worker->slot_count)
		stop_child(worker);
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
	return !worker->sandbox.is_short_of_memory || source->generation == worker->generation ||
	       sandbox__has_room(&worker->sandbox, worker->child,
				 bytes_to_open(source->elf) + bytes_to_open(source->supplement));
}

static bool send_question(struct dwarf_worker *worker, struct dwarf_source *source,
			  uint64_t address)
{
	bool is_new = source->generation != worker->generation;
	OWNED_FD int fd = is_new ? elf_file__mappable_fd(source->elf) : -1;
	OWNED_FD int supplement_fd = fd >= 0 ? elf_file__mappable_fd(source->supplement) : -1;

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
		if (worker->sandbox.is_short_of_memory)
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

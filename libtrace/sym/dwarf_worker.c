#include "libtrace/sym/dwarf_worker.h"

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/guard/child.h"
#include "libtrace/sys/memory_budget.h"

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

_Static_assert(sizeof(struct answer) <= CHILD_MAX_BYTES, "an answer must fit a message");

struct dwarf_worker {
	struct child child;
	uint32_t slot_count, forgotten_count;
	struct answer answer;
};

static size_t answer_size(size_t count)
{
	return offsetof(struct answer, frames) + count * sizeof(struct answer_frame);
}

static int look_up(struct child_call *call)
{
	static VEC(struct dwarf_lookup *) lookups;
	const struct question *question = call->in;
	struct answer *answer = call->out;
	struct source_frames found = {};

	errno = 0;
	if (question->slot == lookups.count)
		VEC_PUSH(&lookups, dwarf_lookup__new(call->fds[0], call->fds[1]));

	struct dwarf_lookup *lookup = lookups.items[question->slot];

	if (lookup)
		dwarf_lookup__find(lookup, question->address, &found);
	answer->lacked_memory = errno == ENOMEM;
	answer->count = found.count;
	answer->has_dwarf = lookup != NULL;
	for (size_t i = 0; i < found.count; i++) {
		struct answer_frame *frame = &answer->frames[i];

		frame->line = found.frames[i].line;
		snprintf(frame->symbol, sizeof(frame->symbol), "%s", found.frames[i].symbol);
		snprintf(frame->file, sizeof(frame->file), "%s", found.frames[i].file);
	}
	call->out_size = answer_size(found.count);
	return 0;
}

struct dwarf_worker *dwarf_worker__new(void)
{
	struct dwarf_worker *worker = MEM_NEW(struct dwarf_worker);

	worker->child.is_parser = true;
	return worker;
}

void dwarf_worker__free(struct dwarf_worker *worker)
{
	if (worker)
		child__stop(&worker->child);
	free(worker);
}

/* The child frees nothing, so it is replaced once most of what it holds is of no use. */
void dwarf_worker__forget(struct dwarf_worker *worker, const struct dwarf_source *source)
{
	if (source->generation == worker->child.generation &&
	    2 * ++worker->forgotten_count > worker->slot_count)
		child__stop(&worker->child);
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

static bool ask(struct dwarf_worker *worker, struct dwarf_source *source, uint64_t address)
{
	bool is_new = source->generation != worker->child.generation;
	OWNED_FD int fd = is_new ? elf_file__mappable_fd(source->elf) : -1;
	OWNED_FD int supplement_fd = fd >= 0 ? elf_file__mappable_fd(source->supplement) : -1;
	struct answer *answer = &worker->answer;

	if (is_new) {
		source->generation = worker->child.generation;
		source->slot = worker->slot_count++;
	}

	struct question question = { source->slot, address };
	struct child_call call = { look_up,	     { fd, supplement_fd }, -1, &question, answer,
				   sizeof(question), sizeof(*answer) };

	return !child__call(&worker->child, &call) && answer->count <= SOURCE_MAX_FRAMES &&
	       call.out_size == answer_size(answer->count) && !answer->lacked_memory;
}

void dwarf_worker__find(struct dwarf_worker *worker, struct dwarf_source *source, uint64_t address,
			struct source_frames *out)
{
	struct child *child = &worker->child;

	out->count = 0;
	if (!child->tgid)
		worker->slot_count = worker->forgotten_count = 0;
	if (source->failed || child__start(child))
		return;

	/* libdw passes over a section that it has no room to unpack, and does not say so. */
	bool has_room = source->generation == child->generation ||
			child__has_room(child, bytes_to_open(source->elf) +
						       bytes_to_open(source->supplement));

	if (!has_room || !ask(worker, source, address)) {
		/* libdw answers some failed allocations by exiting. */
		if (child->is_short_of_memory)
			memory_budget__note_lost_names();
		if (has_room)
			child__stop(child);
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

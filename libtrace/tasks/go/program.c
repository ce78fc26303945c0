#include "libtrace/tasks/go/program.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/tasks/go/source.h"

#define WORD sizeof(uint64_t)
#define MAX_KNOWN_FRAMES (1 << 18)
/* Marks the key of a place at which a goroutine was interrupted, and made no call. */
#define INTERRUPTED (1ULL << 63)
/* On arm64, what a signal handler sets aside for the link register when it fakes a call. */
#define INJECTED_CALL_BYTES 16

/* An address at which a goroutine will go on. */
struct place {
	int32_t frame_size; /* negative if that is unknown */
	uint32_t first_frame, frame_count;
	bool is_root, is_injected, is_outside_runtime;
};

struct go_program *go_program__new(const struct elf_file *elf, const char *path,
				   const char *release, struct task_tally *tally, bool wants_lines,
				   const char **ret_problem)
{
	OWNED(go_program) *program = MEM_NEW(struct go_program);
	const char *own_path = mem__strdup(path), *slash = strrchr(own_path, '/');

	program->elf = elf;
	program->table = gopclntab__open(elf);
	program->module = (struct frame_module){ slash ? slash + 1 : own_path, own_path,
						 elf_file__build_id(elf) };
	program->wants_lines = wants_lines;
	program->tally = tally;
	program->generation = tally->generation - 1;
	program->places = TABLE_OF(uint64_t, struct place);
	*ret_problem = go_layout__find(elf, program->table, release, &program->layout);
	return *ret_problem ? NULL : TAKE_PTR(program);
}

void go_program__free(struct go_program *program)
{
	if (!program)
		return;
	table__done(&program->places);
	VEC_DONE(&program->frames);
	gopclntab__free(program->table);
	free((char *)program->module.path);
	free(program);
}

static void forget_places(struct go_program *program)
{
	table__done(&program->places);
	program->frames.count = 0;
}

void go_program__refresh(struct go_program *program)
{
	if (program->generation == program->tally->generation)
		return;
	program->generation = program->tally->generation;
	forget_places(program);
	memset(program->reasons, 0, sizeof(program->reasons));
	program->runnable = task_tally__reason(program->tally, REASON_RUNNABLE);
	program->in_syscall = task_tally__reason(program->tally, "syscall");
}

const struct go_reason *go_program__reason(struct go_program *program, uint8_t number)
{
	struct go_reason *reason = &program->reasons[number];
	char text[GO_REASON_BYTES];

	if (reason->is_read)
		return reason;
	/* Go has the same word for a wait that was given no reason. */
	if (!go_layout__read_reason(&program->layout, program->elf, number, text))
		strcpy(text, "waiting");
	reason->is_read = true;
	reason->is_counted = strcmp(text, "coroutine") != 0 && strcmp(text, "preempted") != 0;
	reason->frame = task_tally__reason(program->tally, text);
	return reason;
}

struct naming_of_place {
	struct go_program *program;
	struct place *place;
	struct frame frame;
};

static void add_frame(void *context, const char *function, bool is_inlined, const char *file,
		      uint32_t line)
{
	struct naming_of_place *naming = context;
	struct go_program *program = naming->program;
	struct place *place = naming->place;

	naming->frame.name = function;
	naming->frame.inlined = is_inlined;
	naming->frame.file = file;
	naming->frame.line = line;
	VEC_PUSH(&program->frames, task_tally__frame(program->tally, &naming->frame));
	place->frame_count++;
	if (is_inlined)
		return;
	place->is_root = strcmp(function, "runtime.goexit") == 0;
	place->is_injected = strcmp(function, "runtime.asyncPreempt") == 0 ||
			     strcmp(function, "runtime.sigpanic") == 0;
	place->is_outside_runtime = !text__starts_with(function, "runtime.") &&
				    !text__starts_with(function, "internal/runtime/");
}

/* NULL if no function has that address. */
static const struct place *find_place(struct go_program *program, uint64_t pc, bool is_interrupted)
{
	uint64_t key = pc | (is_interrupted ? INTERRUPTED : 0);
	struct place *place = table__find(&program->places, &key);
	struct go_function function;

	if (place || !gopclntab__find(program->table, pc, &function))
		return place;
	if (program->frames.count + program->places.count > MAX_KNOWN_FRAMES)
		forget_places(program);
	place = table__insert(&program->places, &key, NULL);
	place->frame_size = gopclntab__value(program->table, &function, function.sp_offset, pc);
	place->first_frame = program->frames.count;

	struct go_source source = { program->elf, program->table, &program->layout,
				    program->wants_lines };
	/* A goroutine that has yet to start stands at its function's entry. */
	struct naming_of_place naming = { program,
					  place,
					  { .module = &program->module,
					    .address = pc - (!is_interrupted &&
							     pc != function.start) } };

	elf_file__address_to_offset(program->elf, naming.frame.address, &naming.frame.file_offset);
	go_source__visit(&source, &function, naming.frame.address, add_frame, &naming);
	return place;
}

static bool read_word(const struct go_context *context, uint64_t offset, uint64_t *ret_word)
{
	if (offset + WORD > context->size)
		return false;
	memcpy(ret_word, context->stack + offset, WORD);
	return true;
}

/* By the sizes of frames, as Go does: a system call saves no frame pointer before Go 1.23. */
bool go_program__walk(struct go_program *program, const struct go_context *context,
		      struct stack_draft *stack)
{
	bool has_link_register = program->layout.machine == EM_AARCH64;
	bool is_interrupted = false, is_outside_runtime = false;
	uint64_t pc = context->pc, lr = context->lr, sp = 0;

	while (!stack->is_truncated) {
		const struct place *place = find_place(program, pc - context->bias, is_interrupted);

		if (!place || !place->frame_count)
			break;
		for (uint32_t i = 0; i < place->frame_count; i++)
			stack_draft__push(stack, program->frames.items[place->first_frame + i]);
		is_outside_runtime |= place->is_outside_runtime;
		if (place->is_root)
			return !is_outside_runtime && !stack->is_truncated;
		if (place->frame_size < 0)
			break;
		if (has_link_register && !place->frame_size)
			pc = lr;
		else if (!read_word(context, has_link_register ? sp : sp + place->frame_size, &pc))
			break;
		sp += place->frame_size + (has_link_register ? 0 : WORD);
		lr = 0;
		is_interrupted = place->is_injected;
		if (has_link_register && is_interrupted) {
			read_word(context, sp, &lr);
			sp += INJECTED_CALL_BYTES;
		}
	}
	stack->is_truncated = true;
	return false;
}

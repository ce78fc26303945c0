/* However a Go program's file is damaged, its readers must end and stay within bounds. */
#include <assert.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/tasks/go/program.h"
#include "libtrace/tasks/go/references.h"
#include "tests/unit/go_workload.h"

#define NEAR_BYTES 2048

/* Random places would seldom be read, so each patch lands near one that is. */
struct patch {
	uint8_t landmark, size;
	uint16_t distance;
	uint8_t bytes[4];
};

static char *original;
static size_t file_size;
static VEC(uint64_t) landmarks; /* offsets in the file */
static VEC(uint64_t) return_addresses;

static void add_address(const struct elf_file *elf, uint64_t address)
{
	uint64_t offset;

	if (elf_file__address_to_offset(elf, address, &offset))
		VEC_PUSH(&landmarks, offset);
}

/* The type of a goroutine is among what it refers to, and that type's fields follow it. */
static void add_code(const struct elf_file *elf, const struct go_function *function)
{
	struct go_references used = {};
	uint8_t code[256];

	elf_file__read_at(elf, function->start, code, sizeof(code));
	go_references__add(&used, elf_file__machine(elf),
			   (struct cursor){ code, sizeof(code), function->start, false });
	add_address(elf, function->start);
	for (size_t i = 0; i < used.count; i++)
		add_address(elf, used.addresses[i]);
}

static void find_landmarks(void)
{
	OWNED(elf_file) *elf = elf_file__from_memory(original, file_size);
	OWNED(gopclntab) *table = gopclntab__open(elf);
	struct go_function function;
	struct go_layout layout;
	char release[GO_RELEASE_BYTES];

	go_layout__read_release(elf, release);

	const char *problem = go_layout__find(elf, table, release, &layout);

	assert(!problem);
	VEC_PUSH(&landmarks, gopclntab__offset(table));
	add_address(elf, elf_file__section_named(elf, ".go.buildinfo")->address);
	add_address(elf, layout.reasons);
	add_address(elf, layout.function_data);
	for (size_t i = 0; gopclntab__function(table, i, &function); i++) {
		OWNED_MEM char *name = gopclntab__name(table, &function);

		if (strcmp(name, "runtime.malg") == 0 || strcmp(name, "runtime.forEachG") == 0)
			add_code(elf, &function);
		if (strncmp(name, "main.", strlen("main.")) == 0) {
			VEC_PUSH(&landmarks, function.record_offset);
			VEC_PUSH(&return_addresses, (function.start + function.end) / 2);
		}
	}
}

static void use(struct go_program *program, const uint8_t *data, size_t size)
{
	uint64_t words[64] = {};
	struct stack_draft stack;

	go_program__refresh(program);
	for (size_t i = 0; i < MIN(size, ARRAY_SIZE(words)); i++)
		words[i] = return_addresses.items[data[i] % return_addresses.count];
	for (size_t i = 0; i < MIN(size, 8); i++) {
		stack_draft__begin(&stack, go_program__reason(program, data[i])->frame);
		go_program__walk(
			program,
			&(struct go_context){ 0, words[i], words[0], (char *)words, sizeof(words) },
			&stack);
		assert(task_tally__stack(program->tally, &stack)->count <= TASK_MAX_FRAMES);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!original) {
		original = go_workload__load(&file_size);
		find_landmarks();
	}

	OWNED_MEM char *image = mem__copy(original, file_size);
	struct patch patch;

	for (size_t i = 0; i + sizeof(patch) <= size; i += sizeof(patch)) {
		memcpy(&patch, data + i, sizeof(patch));

		uint64_t at = landmarks.items[patch.landmark % landmarks.count] +
			      patch.distance % (patch.size & 4 ? NEAR_BYTES : 96);

		if (at + sizeof(patch.bytes) <= file_size)
			memcpy(image + at, patch.bytes, 1 + patch.size % sizeof(patch.bytes));
	}

	OWNED(elf_file) *elf = elf_file__from_memory(image, file_size);
	struct go_references references = {};
	char release[GO_RELEASE_BYTES];
	struct task_tally tally;
	const char *problem;

	go_references__add(&references, EM_AARCH64, (struct cursor){ data, size, 0, false });
	task_tally__init(&tally);
	if (go_layout__read_release(elf, release)) {
		OWNED(go_program) *program =
			go_program__new(elf, "a", release, &tally, true, &problem);

		if (program)
			use(program, data, size);
	}
	task_tally__done(&tally);
	return 0;
}

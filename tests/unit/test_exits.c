/* The exits of every function of this machine's libraries and servers, against objdump. */
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/sorted.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/probe/code/exits.h"
#include "tests/unit/unit.h"

/* All of each file but libcrypto and PostgreSQL. */
#define MAX_FUNCTIONS 5000

struct listing {
	VEC(uint64_t) returns, after_calls;
	struct code_range code;
};

static bool has_word(const char *text, const char *word)
{
	const char *at = strstr(text, word);

	return at && strchr(" \t", at[-1]) && strchr(" \t\n", at[strlen(word)]);
}

static void read_listing(const char *path, struct listing *listing)
{
	OWNED_MEM char *command = mem__printf("objdump -d -j .text --no-show-raw-insn %s", path);
	/* NOLINTNEXTLINE(cert-env33-c): the path is one of ours. */
	FILE *output = popen(command, "re");
	OWNED_MEM char *line = NULL;
	bool was_call = false;
	size_t size = 0;

	while (getline(&line, &size, output) > 0) {
		char *text;
		uint64_t address = strtoull(line, &text, 16);

		if (strncmp(text, ":\t", 2) != 0)
			continue;
		listing->code = (struct code_range){ listing->code.start ?: address, address };
		if (was_call)
			VEC_PUSH(&listing->after_calls, address);
		if (has_word(text, "ret"))
			VEC_PUSH(&listing->returns, address);
		was_call = has_word(text, "call") || has_word(text, "bl") || has_word(text, "blr");
	}
	assert_int_equal(pclose(output), 0);
}

#define LISTS(vec, address)                                                                        \
	({                                                                                         \
		size_t after_ = VEC_COUNT_UP_TO(vec, address);                                     \
		after_ && (vec)->items[after_ - 1] == (address);                                   \
	})

static bool includes(const struct exits *exits, uint64_t address)
{
	VEC_FOR_EACH(&exits->returns, found) {
		if (*found == address)
			return true;
	}
	return false;
}

struct figures {
	size_t functions, incomplete, returns, missed;
};

static void check_function(struct code_reader *reader, const struct listing *listing,
			   struct code_range range, struct figures *figures)
{
	OWNED_EXITS exits = exits__find(reader, range.start);

	VEC_FOR_EACH(&exits.returns, address) {
		if (code_range__contains(listing->code, *address) &&
		    !LISTS(&listing->returns, *address))
			fail_msg("%" PRIx64 " is no return", *address);
	}
	figures->functions++;
	figures->incomplete += exits.is_incomplete;
	for (size_t i = VEC_COUNT_UP_TO(&listing->returns, range.start - 1);
	     i < listing->returns.count && listing->returns.items[i] < range.end; i++) {
		figures->returns++;
		figures->missed +=
			!exits.is_incomplete && !includes(&exits, listing->returns.items[i]);
	}
	/* The first bytes of some functions, most of which are inside an instruction. */
	if (figures->functions % 16)
		return;
	for (uint64_t at = range.start + 1; at < MIN(range.end, range.start + 40); at++)
		assert_true(!code_reader__follows_call(reader, at) ||
			    LISTS(&listing->after_calls, at));
}

static void test_file(void **state)
{
	struct listing listing = {};
	struct figures figures = {};
	struct code_function function;
	glob_t paths;

	if (glob(*state, 0, NULL, &paths)) {
		skip_because("that program is not installed");
	}

	OWNED(elf_file) *elf =
		elf_file__new(guarded_file__adopt(open(paths.gl_pathv[0], O_RDONLY | O_CLOEXEC)));
	OWNED(code_reader) *reader = code_reader__new(elf);

	read_listing(paths.gl_pathv[0], &listing);
	for (uint64_t at = listing.code.start;
	     at < listing.code.end && figures.functions < MAX_FUNCTIONS; at++) {
		if (!code_reader__function(reader, at, &function))
			continue;
		check_function(reader, &listing, function.range, &figures);
		at = function.range.end - 1;
	}
	print_message("%zu functions, %zu that may leave unseen; %zu of %zu returns missed\n",
		      figures.functions, figures.incomplete, figures.missed, figures.returns);
	assert_true(figures.functions > 1000);
	/* What is missed is dead code. */
	assert_true(figures.missed * 1000 < figures.returns);
	assert_true(figures.incomplete * 2 < figures.functions);
	VEC_DONE(&listing.returns);
	VEC_DONE(&listing.after_calls);
	globfree(&paths);
}

static uint64_t as_written(void *context, const struct instruction *jump)
{
	return jump->target;
}

struct guided_check {
	struct code_reader *reader;
	struct listing listing;
	size_t returns, unguided_returns;
};

static void check_export(void *context, const struct elf_symbol *symbol, const char *name)
{
	struct guided_check *check = context;

	if (symbol->type != STT_FUNC)
		return;

	OWNED_EXITS exits = exits__find_guided(check->reader, symbol->address, as_written, NULL);
	OWNED_EXITS unguided = exits__find(check->reader, symbol->address);

	VEC_FOR_EACH(&exits.returns, address) {
		if (!LISTS(&check->listing.returns, *address))
			fail_msg("%" PRIx64 " of %s is no return", *address, name);
	}
	check->returns += exits.returns.count;
	check->unguided_returns += unguided.returns.count;
}

/* It has no CFI, so only its exports have sizes. */
static void test_guided_exits_of_musl(void **state)
{
	glob_t paths;

	if (glob("/lib/ld-musl-*.so.1", 0, NULL, &paths)) {
		skip_because("musl is not installed");
	}

	OWNED(elf_file) *elf =
		elf_file__new(guarded_file__adopt(open(paths.gl_pathv[0], O_RDONLY | O_CLOEXEC)));
	OWNED(code_reader) *reader = code_reader__new(elf);
	struct guided_check check = { .reader = reader };

	read_listing(paths.gl_pathv[0], &check.listing);
	elf_symbols__walk_named(elf, SHT_DYNSYM, 1 << 20, check_export, &check);
	print_message("%zu returns; %zu unguided\n", check.returns, check.unguided_returns);
	assert_true(check.returns > 1000 && check.returns >= check.unguided_returns);
	VEC_DONE(&check.listing.returns);
	VEC_DONE(&check.listing.after_calls);
	globfree(&paths);
}

#if ARCH_X86_64
#define CALL "call"
#define JUMP "jmp"
#else
#define CALL "bl"
#define JUMP "b"
#endif

/* Neither has a size or CFI. The last "ret" stands for a table's bytes. */
__asm__(".pushsection .text\n.p2align 2\n"
	"1: " JUMP " 1b\n"
	"2: ret\n"
	"3: " CALL " 2b\nret\n"
	"unsized_returns: " CALL " 3b\nret\n"
	"unsized_aborts: " CALL " 1b\nret\n.popsection");
extern const char unsized_returns[], unsized_aborts[], __ehdr_start[]; /* NOLINT */

static void test_unsized_code_ends_at_a_call_that_does_not_return(void **state)
{
	OWNED(elf_file) *elf =
		elf_file__new(guarded_file__adopt(open("/proc/self/exe", O_RDONLY | O_CLOEXEC)));
	OWNED(code_reader) *reader = code_reader__new(elf);
	uint64_t bias = (uintptr_t)__ehdr_start - elf_file__segment_of_type(elf, PT_LOAD)->address;
	OWNED_EXITS returning =
		exits__find_guided(reader, (uintptr_t)unsized_returns - bias, as_written, NULL);
	OWNED_EXITS aborting =
		exits__find_guided(reader, (uintptr_t)unsized_aborts - bias, as_written, NULL);

	assert_int_equal(returning.returns.count, 1);
	assert_int_equal(aborting.returns.count, 0);
}

#define FILE_TEST(title, pattern)                                                                  \
	{                                                                                          \
		.name = "exits_of_" title, .test_func = test_file, .initial_state = (pattern)      \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FILE_TEST("libc", "/lib/*-linux-gnu/libc.so.6"),
		FILE_TEST("libstdcxx", "/usr/lib/*-linux-gnu/libstdc++.so.6"),
		FILE_TEST("libcrypto", "/usr/lib/*-linux-gnu/libcrypto.so.3"),
		FILE_TEST("redis", "/usr/bin/redis-server"),
		FILE_TEST("nginx", "/usr/sbin/nginx"),
		FILE_TEST("postgres", "/usr/lib/postgresql/*/bin/postgres"),
		cmocka_unit_test(test_guided_exits_of_musl),
		cmocka_unit_test(test_unsized_code_ends_at_a_call_that_does_not_return),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

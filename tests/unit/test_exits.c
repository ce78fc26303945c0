/* The exits of every function of this machine's libraries and servers, against objdump. */
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/sorted.h"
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
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

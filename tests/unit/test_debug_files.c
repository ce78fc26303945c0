/* Names and lines from outside a file's own symbol table. */
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "tests/unit/named_file.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define SOURCE "$ROOT/tests/workloads/named.c"

/* Makes NAME.full, NAME.debug, and NAME, which is stripped and links to it. */
static uint64_t build_split(const char *name, const char *flags)
{
	OWNED_MEM char *full = mem__printf("%s.full", name);

	scratch__shell("n=%s; gcc %s -o $n.full; objcopy --only-keep-debug $n.full $n.debug; "
		       "objcopy --strip-all --add-gnu-debuglink=$n.debug $n.full $n",
		       name, flags);
	return named_file__offset(full, "static_leaf");
}

/* Whether a fresh run names the function. If not, its advice must hold the given words. */
static void expect_named(const char *file, uint64_t offset, const char *advice)
{
	OWNED(modules) *modules = modules__new(&(struct symbol_options){});
	struct module *module = named_file__open(modules, file);
	const char *name = named_file__name_at(module, offset);

	if (!advice) {
		assert_string_equal(name, "static_leaf");
		return;
	}
	assert_true(text__starts_with(name, file));
	assert_non_null(strstr(modules__advice(modules, module__describe(module)), advice));
}

static void a_debuglink_is_checked_by_build_id_or_checksum(void **state)
{
	static const char *const flags[] = { "named.o", "named.o -Wl,--build-id=none" };

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		uint64_t offset = build_split("linked", flags[i]);

		expect_named("linked", offset, NULL);
		scratch__shell("mkdir -p .debug; mv linked.debug .debug/");
		expect_named("linked", offset, NULL);

		scratch__shell("gcc %s -Wl,-z,now -o .debug/linked.debug", flags[i]);
		expect_named("linked", offset, "linked.debug is from another build");
		scratch__shell("rm -r .debug");
	}
}

static void what_is_planted_as_a_debug_file_is_ignored(void **state)
{
	static const char *const plants[] = { "mkfifo", "mkdir", "ln -s /dev/zero",
					      "ln -s planted.debug", "echo junk >" };
	uint64_t offset = build_split("planted", "named.o");

	for (size_t i = 0; i < ARRAY_SIZE(plants); i++) {
		scratch__shell("rm -r planted.debug; %s planted.debug", plants[i]);
		expect_named("planted", offset, "debug package");
	}
}

static void mini_debug_info_is_read_unless_it_is_a_bomb(void **state)
{
	uint64_t offset = build_split("mini", "named.o");

	scratch__shell("objcopy -S -K static_leaf mini.debug few; rm mini.debug; xz -0k few; "
		       "objcopy --add-section .gnu_debugdata=few.xz mini packed");
	expect_named("packed", offset, NULL);

	scratch__shell("truncate -s 20M few; xz -0f few; "
		       "objcopy --add-section .gnu_debugdata=few.xz mini bomb");
	expect_named("bomb", offset, "debug package");
}

/* Answers one request with the file, whatever it asks for. */
static pid_t serve_once(const char *file)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	OWNED_FD int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);

	OWNED_MEM char *url = mem__printf("http://127.0.0.1:%d", ntohs(address.sin_port));
	setenv("DEBUGINFOD_URLS", url, 1);
	setenv("no_proxy", "127.0.0.1", 1);

	pid_t server = fork();
	if (server == 0) {
		alarm(60);
		dup2(accept(listener, NULL, NULL), STDIN_FILENO);
		dup2(STDIN_FILENO, STDOUT_FILENO);
		execlp("sh", "sh", "-c",
		       "sed '/^.$/q' >request; printf 'HTTP/1.0 200 OK\\r\\n\\r\\n'; cat $0", file,
		       NULL);
		_exit(1);
	}
	return server;
}

static void debuginfod_is_asked_only_on_request(void **state)
{
	const struct symbol_options options = { .debuginfod = true };
	uint64_t offset = build_split("served", "named.o -Wl,--build-id=0xfeed0001");

	unsetenv("DEBUGINFOD_URLS");
	OWNED(modules) *unset = modules__new(&options);
	assert_non_null(strstr(modules__problem(unset), "DEBUGINFOD_URLS"));

	scratch__shell("mv served.debug upstream");
	pid_t server = serve_once("upstream");
	expect_named("served", offset, "--debuginfod");
	assert_int_equal(access("request", F_OK), -1);

	OWNED(modules) *modules = modules__new(&options);
	assert_null(modules__problem(modules));
	assert_string_equal(named_file__name_at(named_file__open(modules, "served"), offset),
			    "static_leaf");
	waitpid(server, NULL, 0);
	scratch__shell("grep -q 'GET /buildid/feed0001/debuginfo' request");
	expect_named("served", offset, NULL); /* from the cache */

	scratch__shell("gcc named.o -s -Wl,--build-id=0xfeed0002 -o unserved");
	named_file__name_at(named_file__open(modules, "unserved"), offset);
	assert_non_null(strstr(modules__problem(modules), "gave up"));
	unsetenv("DEBUGINFOD_URLS");
}

static uint64_t offset_of_call(const char *file)
{
	return strtoull(
		scratch__shell("objdump --disassemble=exported %s | grep '<static_leaf>$'", file),
		NULL, 16);
}

static void expect_source(const struct frame *frame, const char *name, bool inlined)
{
	assert_string_equal(frame->name, name);
	assert_int_equal(frame->inlined, inlined);
	assert_true(text__ends_with(frame->file ?: "", "workloads/named.c"));
	assert_int_equal(frame->line,
			 strtoul(scratch__shell("grep -n 'line: %s' " SOURCE, name), NULL, 10));
}

static void expect_inlines(struct modules *modules, const char *file, uint64_t offset)
{
	struct frame frames[MODULE_MAX_FRAMES];

	assert_int_equal(
		module__resolve(named_file__open(modules, file), offset, frames, MODULE_MAX_FRAMES),
		3);
	expect_source(&frames[0], "inner_inlined", true);
	expect_source(&frames[1], "outer_inlined", true);
	expect_source(&frames[2], "exported", false);
}

static const struct symbol_options both = { .inlines = true, .lines = true };

static void inlined_calls_and_lines_are_shown(void **state)
{
	OWNED(modules) *modules = modules__new(&both);
	OWNED(modules) *lines_only = modules__new(&(struct symbol_options){ .lines = true });
	struct frame frames[MODULE_MAX_FRAMES];

	build_split("inlines", "named.o -gz");
	uint64_t offset = offset_of_call("inlines.full");
	expect_inlines(modules, "inlines.full", offset);
	expect_inlines(modules, "inlines", offset);

	scratch__shell("clang -O2 -g " SOURCE " -o by_clang");
	expect_inlines(modules, "by_clang", offset_of_call("by_clang"));

	assert_int_equal(module__resolve(named_file__open(lines_only, "inlines"), offset, frames,
					 MODULE_MAX_FRAMES),
			 1);
	expect_source(&frames[0], "exported", false);
	assert_int_equal(module__resolve(named_file__open(modules, "inlines"), offset, frames, 2),
			 2);
	expect_source(&frames[1], "exported", false);
}

static void a_dwz_supplement_is_used_and_a_fifo_in_its_place_is_not(void **state)
{
	OWNED(modules) *modules = modules__new(&both);
	struct frame frames[MODULE_MAX_FRAMES];

	scratch__shell("gcc named.o -o one; cp one two; dwz -m shared -M $PWD/shared one two");
	uint64_t offset = offset_of_call("one");
	expect_inlines(modules, "one", offset);

	scratch__shell("rm shared; mkfifo -m 666 shared; chmod 755 .");
	size_t count = module__resolve(named_file__open(modules, "two"), offset, frames,
				       MODULE_MAX_FRAMES);
	assert_string_equal(frames[count - 1].name, "exported");
}

static void bad_dwarf_costs_only_its_own_file_s_lines(void **state)
{
	OWNED(modules) *modules = modules__new(&both);

	scratch__shell("gcc named.o -o sound; cp sound victim; truncate -s 24M zeroes; "
		       "objcopy --add-section .debug_macro=zeroes sound big; "
		       "objcopy --compress-debug-sections big dwarf_bomb");
	uint64_t offset = offset_of_call("sound");
	assert_string_equal(named_file__name_at(named_file__open(modules, "dwarf_bomb"), offset),
			    "exported");

	/* libdw has this one mapped by now, so its next read faults. */
	expect_inlines(modules, "victim", offset);
	struct module *victim = named_file__open(modules, "victim");
	scratch__shell("truncate -s 0 victim");
	assert_true(text__starts_with(named_file__name_at(victim, offset), "victim+0x"));
	expect_inlines(modules, "sound", offset);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_debuglink_is_checked_by_build_id_or_checksum),
		cmocka_unit_test(what_is_planted_as_a_debug_file_is_ignored),
		cmocka_unit_test(mini_debug_info_is_read_unless_it_is_a_bomb),
		cmocka_unit_test(debuginfod_is_asked_only_on_request),
		cmocka_unit_test(inlined_calls_and_lines_are_shown),
		cmocka_unit_test(a_dwz_supplement_is_used_and_a_fifo_in_its_place_is_not),
		cmocka_unit_test(bad_dwarf_costs_only_its_own_file_s_lines),
	};

	return cmocka_run_group_tests(tests, named_file__prepare, scratch__leave);
}

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "libtrace/sym/perf_map.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static struct perf_maps *maps;
static pid_t tgid;
static char path[32];

static int start_process(void **state)
{
	pid_t child = fork();

	if (child == 0) {
		alarm(120);
		pause();
		_exit(0);
	}
	tgid = child;
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", child);
	unlink(path);
	maps = perf_maps__new();
	return child < 0;
}

static void end_process(void)
{
	if (waitpid(tgid, NULL, WNOHANG) == 0) {
		kill(tgid, SIGKILL);
		waitpid(tgid, NULL, 0);
	}
}

static int clean_up(void **state)
{
	end_process();
	unlink(path);
	perf_maps__free(maps);
	return 0;
}

static struct frame expect_as_of(uint64_t listing, uint64_t address, const char *name)
{
	struct frame frame;
	uint64_t process = perf_maps__follow(maps, tgid, 0);

	perf_maps__refresh(maps);

	bool found = perf_maps__resolve(maps, process, listing, address, &frame);

	assert_string_equal(frame.name, name ?: "[unknown]");
	assert_int_equal(found, name != NULL);
	assert_int_equal(frame.kind == FRAME_JIT, found);
	return frame;
}

static struct frame expect(uint64_t address, const char *name)
{
	return expect_as_of(LISTING_NOW, address, name);
}

static void expect_refusal(const char *reason)
{
	assert_non_null(strstr(perf_maps__advice(maps, expect(0x1000, NULL).module), reason));
	unlink(path);
}

static void reads_what_runtimes_write(void **state)
{
	scratch__write(path, "w",
		       "1000 20 JS:*serve /app/main.js:10:3\n"
		       "0x0000000000002000 0x0000000000000100 void a.B.run(int, long)\r\n"
		       "a comment\n\n3000 0 empty\n3000 10\n-3000 10 negative\n"
		       "ffffffffffffffff 10 wraps\n"
		       "  4FF0\t20  spaced  \n"
		       "10000000 8000000 large\n");
	assert_int_equal(expect(0x101f, "JS:*serve /app/main.js:10:3").offset, 0x1f);
	expect(0x1020, NULL);
	expect(0x2000, "void a.B.run(int, long)");
	expect(0x3000, NULL);
	expect(0x4, NULL);
	expect(0x500f, "spaced");
	expect(0x17ffffff, "large");
}

static void the_newest_whole_line_wins(void **state)
{
	scratch__write(path, "w", "1000 100 old\n0 100000 wide\n1040 10 new\n1040 10 cu");
	expect(0x1000, "wide");
	expect(0x1040, "new");
	scratch__write(path, "a", "t short\n");
	expect(0x1040, "cut short");
}

static uint64_t published;

static void note_listing(const void *context, uint32_t process, int fd, uint64_t listing)
{
	published = fd < 0 ? LISTING_NONE : listing;
}

static void a_stack_has_the_names_of_its_own_time(void **state)
{
	perf_maps__publish_to(maps, note_listing, NULL);
	scratch__write(path, "w", "1000 10 one\n");
	expect(0x1000, "one");
	scratch__write(path, "a", "1000 10 two\n0 90000 six\n");
	expect(0x1000, "six");
	scratch__write(path, "a", "2000 10 ten\n");
	expect_as_of(published + 12, 0x1000, "one");
	expect_as_of(published + 24, 0x1000, "two");
	expect_as_of(published + 36, 0x1000, "six");
	expect_as_of(published + 48, 0x2000, "ten");
	/* Code that ran before it was listed has its first name. */
	expect_as_of(published + 12, 0x2000, "six");
	expect_as_of(LISTING_NONE, 0x1000, "one");
}

static void follows_a_rewrite_and_a_replacement(void **state)
{
	scratch__write(path, "w", "1000 10 first\n2000 10 dropped\n");
	expect(0x2000, "dropped");
	scratch__write(path, "w", "3000 10 a longer file than before\n1000 10 second\n");
	expect(0x1000, "second");
	expect(0x2000, NULL);
	scratch__shell("echo 1000 10 third >new; mv new %s", path);
	expect(0x1000, "third");
}

static void outlives_the_process_and_the_file(void **state)
{
	expect(0x1000, NULL);
	end_process();
	scratch__write(path, "w", "1000 10 written at exit\n");
	expect(0x1000, "written at exit");
	unlink(path);
	expect(0x1000, "written at exit");
}

static bool is_that_process(void *needed, uint64_t process)
{
	return process == *(uint64_t *)needed;
}

static void is_forgotten_once_reaped_and_not_needed(void **state)
{
	scratch__write(path, "w", "1000 10 one\n");

	uint64_t process = perf_maps__follow(maps, tgid, 0), none = 0;
	struct frame frame;

	perf_maps__forget_unneeded(maps, is_that_process, &none);
	end_process();
	perf_maps__forget_unneeded(maps, is_that_process, &process);
	perf_maps__forget_names(maps);
	assert_true(perf_maps__resolve(maps, process, LISTING_NOW, 0x1000, &frame));
	assert_string_equal(frame.name, "one");
	perf_maps__forget_unneeded(maps, is_that_process, &none);
	assert_false(perf_maps__resolve(maps, process, LISTING_NOW, 0x1000, &frame));
}

static void refuses_what_was_planted(void **state)
{
	scratch__write("real", "w", "1000 10 planted\n");
	scratch__shell("mkfifo %s", path);
	expect_refusal("regular file");
	scratch__shell("ln -s $PWD/real %s", path);
	expect_refusal("regular file");
	scratch__shell("ln real %s", path);
	expect_refusal("one link");
	scratch__shell("cp real %s; touch -d '1 hour ago' %s", path, path);
	expect_refusal("earlier process");
	scratch__shell("cp real %s", path);
	expect(0x1000, "planted");
}

static void refuses_another_user_s_file(void **state)
{
	if (geteuid())
		skip_because("only root can give a file away");
	scratch__shell("echo 1000 10 planted >%s; chown 4321 %s", path, path);
	expect_refusal("owned by");
}

static void survives_huge_lines_and_files(void **state)
{
	struct frame frame;

	scratch__shell("printf '1000 10 %%0200000d\\n2000 10 after\\n' 0 >%s", path);
	assert_true(perf_maps__resolve(maps, perf_maps__follow(maps, tgid, 0), LISTING_NOW, 0x1000,
				       &frame));
	assert_in_range(strlen(frame.name), 4000, 4096);
	expect(0x2000, "after");

	scratch__shell("truncate -s 1T %s; printf '\\n3000 10 last\\n' >>%s", path, path);
	expect(0x3000, "last");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_process, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(reads_what_runtimes_write),
		TEST(the_newest_whole_line_wins),
		TEST(a_stack_has_the_names_of_its_own_time),
		TEST(follows_a_rewrite_and_a_replacement),
		TEST(outlives_the_process_and_the_file),
		TEST(is_forgotten_once_reaped_and_not_needed),
		TEST(refuses_what_was_planted),
		TEST(refuses_another_user_s_file),
		TEST(survives_huge_lines_and_files),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}

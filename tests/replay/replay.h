/* Replays walks that `make record-walks` saved, whole and with each read failing in turn. */
#pragma once

#include <fnmatch.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "tests/replay/walk.h"
#include "tests/unit/unit.h"

struct recording {
	const char *name;
	/* Patterns for the names from the leaf on, each followed by a semicolon. */
	const char *native, *chain;
};

struct line {
	char kind[16], name[FRAME_BYTES];
	uint64_t address;
	size_t size;
	uint8_t bytes[sizeof(struct runtime_process)];
};

static VEC(struct line) lines;

/* Reads and look-ups of code are counted from 1, and the one with this number fails. */
static size_t read_count, failing_read;
static enum {
	FAILED_STEP,
	FAILED_NAME,
	FAILED_MAPPING
} failure;

static const struct line *find_line(const char *kind, uint64_t address, size_t size)
{
	VEC_FOR_EACH(&lines, line) {
		if (line->address == address && line->size == size && strcmp(line->kind, kind) == 0)
			return line;
	}
	return NULL;
}

static size_t read_memory(uint64_t address, void *out, size_t size, bool is_for_name)
{
	const struct line *line = find_line("memory", address, size);

	if (++read_count == failing_read) {
		failure = is_for_name ? FAILED_NAME : FAILED_STEP;
		line = NULL;
	}
	/* As bpf_probe_read_user() does. */
	memset(out, 0, size);
	if (!line)
		return 0;
	memcpy(out, line->bytes, size);
	return size;
}

static bool find_code(uint64_t address, struct unwind_rule *ret_rule, char ret_name[FRAME_BYTES])
{
	const struct line *line = find_line("rule", address, sizeof(*ret_rule));

	if (++read_count == failing_read) {
		failure = FAILED_MAPPING;
		line = NULL;
	}
	if (!line)
		return false;
	memcpy(ret_rule, line->bytes, sizeof(*ret_rule));
	memcpy(ret_name, line->name, FRAME_BYTES);
	return true;
}

static bool is_in_elf_file(uint64_t address)
{
	return find_line("rule", address, sizeof(struct unwind_rule));
}

static void parse_line(char *text, struct line *line)
{
	snprintf(line->kind, sizeof(line->kind), "%s", strsep(&text, " "));
	line->address = strtoull(strsep(&text, " "), NULL, 16);
	for (const char *hex = strsep(&text, " \n"); *hex; hex += 2) {
		assert_true(line->size < sizeof(line->bytes));
		line->bytes[line->size++] = strtoul((char[]){ hex[0], hex[1], '\0' }, NULL, 16);
	}
	snprintf(line->name, sizeof(line->name), "%s", strsep(&text, "\n"));
}

/* Returns the line's address. */
static uint64_t load_struct(const char *kind, void *out, size_t size)
{
	memset(out, 0, size);
	VEC_FOR_EACH(&lines, line) {
		if (strcmp(line->kind, kind) == 0) {
			assert_true(line->size <= size);
			memcpy(out, line->bytes, line->size);
			return line->address;
		}
	}
	return 0;
}

static void load(const char *name, struct start *start)
{
	OWNED_MEM char *path = mem__printf("tests/samples/walks/x86_64-%s.txt", name);
	OWNED_FILE FILE *file = fopen(path, "re");
	OWNED_MEM char *text = NULL;
	size_t size = 0;

	assert_non_null(file);
	lines.count = 0;
	while (getline(&text, &size, file) > 0) {
		struct line line = {};

		parse_line(text, &line);
		VEC_PUSH(&lines, line);
	}
	start->thread_pointer = load_struct("registers", &start->regs, sizeof(start->regs));
	start->globals = load_struct("file", &start->file, sizeof(start->file));
	load_struct("process", &start->process, sizeof(start->process));
}

/* Returns the number of reads. */
static size_t replay(const struct start *start, size_t failing, struct walk *walk)
{
	read_count = 0;
	failing_read = failing;
	walk__run(start, walk);
	return read_count;
}

static void expect_names(const struct frames *frames, const char *pattern)
{
	char text[MAX_FRAMES * FRAME_BYTES + 1] = "", *end = text;

	for (size_t i = 0; i < frames->count; i++)
		end = stpcpy(stpcpy(end, frames->names[i]), ";");
	if (fnmatch(pattern, text, 0))
		fail_msg("%s is not %s", text, pattern);
}

/* A JIT's frame may lose its name, or the functions inlined into it, but gains no other. */
static bool is_vaguer(const char *name, const char *whole)
{
	const char *comma = strrchr(whole, ',');

	return strcmp(name, "[unknown]") == 0 || (comma && strcmp(name, comma + 1) == 0);
}

/* Returns whether the walk was cut short. One that could do without the read must be whole. */
static bool expect_start_of(const struct frames *whole, const struct frames *frames,
			    enum walk_end cause)
{
	assert_true(frames->count <= whole->count);
	for (size_t i = 0; i < frames->count; i++) {
		if (whole->is_renamed[i] && !frames->is_renamed[i])
			continue;
		if (strcmp(frames->names[i], whole->names[i]) != 0 &&
		    !is_vaguer(frames->names[i], whole->names[i]))
			fail_msg("without read %zu, %s became %s", failing_read, whole->names[i],
				 frames->names[i]);
	}
	if (frames->end == whole->end) {
		assert_int_equal(frames->count, whole->count);
		return false;
	}
	if (cause == WALK_UNREADABLE && frames->has_no_rule && frames->end == WALK_NO_RULE)
		return true;
	if (frames->end != cause)
		fail_msg("without read %zu, the end was %d, not %d", failing_read, frames->end,
			 cause);
	return true;
}

static void replay_whole_and_failing(void **state)
{
	const struct recording *recording = *state;
	static struct walk whole, walk;
	struct start start;
	size_t cut_count = 0;

	if (!ARCH_X86_64)
		skip_because("the recordings are of x86-64");
	load(recording->name, &start);

	size_t reads = replay(&start, 0, &whole);

	expect_names(&whole.native, recording->native);
	assert_int_equal(whole.native.end, WALK_ROOT);
	expect_names(&whole.chain, recording->chain ?: "");
	assert_int_equal(whole.chain.end, recording->chain ? WALK_CHAIN_WHOLE : WALK_MORE);

	for (size_t failing = 1; failing <= reads; failing++) {
		replay(&start, failing, &walk);

		enum walk_end cause = failure == FAILED_MAPPING ? WALK_NO_MAPPING : WALK_UNREADABLE;
		bool is_cut = expect_start_of(&whole.native, &walk.native, cause);

		is_cut |= expect_start_of(&whole.chain, &walk.chain, WALK_CHAIN_CUT);
		cut_count += is_cut;
		/* Native steps read nothing that they can do without, and names steer no walk. */
		if (failure == FAILED_NAME)
			assert_false(is_cut);
		else if (failure == FAILED_MAPPING || (!start.globals && !start.process.kind))
			assert_true(is_cut);
	}
	assert_true(cut_count > whole.native.count + whole.chain.count);
}

static int replay_all(struct recording *recordings, size_t count)
{
	OWNED_MEM struct CMUnitTest *tests = mem__alloc(count, sizeof(*tests));

	for (size_t i = 0; i < count; i++)
		tests[i] = (struct CMUnitTest){ .name = recordings[i].name,
						.test_func = replay_whole_and_failing,
						.initial_state = &recordings[i] };
	return _cmocka_run_group_tests("tests", tests, count, NULL, NULL);
}

#define REPLAY_ALL(recordings) replay_all(recordings, ARRAY_SIZE(recordings))

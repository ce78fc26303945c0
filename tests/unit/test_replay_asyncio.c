/* A recorded sample of Python 3.14's tasks, in the scene `parked` of asyncio_tour.py. */
#include <string.h>
#include <sys/uio.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/tasks/asyncio/asyncio.h"
#include "tests/unit/unit.h"

struct range {
	uint64_t address;
	size_t size;
	uint8_t bytes[4096];
};

static VEC(struct range) memory;
static struct asyncio_process process;

static size_t read_recorded(uint64_t address, void *out, size_t size)
{
	size_t done = 0;

	VEC_FOR_EACH(&memory, range) {
		uint64_t offset = address - range->address;

		if (offset < range->size && range->size - offset > done) {
			done = MIN(range->size - offset, size);
			memcpy(out, range->bytes + offset, done);
		}
	}
	return done;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
			 const struct iovec *far, unsigned long far_count, unsigned long flags)
{
	size_t done = 0;

	for (size_t i = 0; i < far_count; i++)
		done += read_recorded((uintptr_t)far[i].iov_base, (char *)local->iov_base + done,
				      far[i].iov_len);
	return (ssize_t)done;
}

static void load(void)
{
	OWNED_FILE FILE *file = fopen("tests/samples/walks/asyncio-3.14.txt", "re");
	OWNED_MEM char *line = NULL;
	uint64_t python[CPYTHON_OFFSETS_WORDS] = {}, module[ASYNCIO_TABLE_WORDS] = {};
	char release[PYTHON_RELEASE_BYTES];

	assert_non_null(file);
	VEC_DONE(&memory);
	for (size_t size = 0; getline(&line, &size, file) > 0;) {
		char *hex = line, *kind = strsep(&hex, " ");
		struct range range = { .address = strtoull(strsep(&hex, " "), NULL, 16) };

		for (; *hex != '\n' && range.size < sizeof(range.bytes); hex += 2)
			range.bytes[range.size++] =
				strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
		if (strcmp(kind, "python") == 0) {
			memcpy(python, range.bytes, sizeof(python));
			process.runtime = range.address;
		} else if (strcmp(kind, "module") == 0) {
			memcpy(module, range.bytes, sizeof(module));
		} else {
			VEC_PUSH(&memory, range);
		}
	}
	assert_true(asyncio_layout__knows(python, release));
	assert_null(asyncio_layout__parse(python, module, &process.layout));
	process.layout.python.wants_lines = true;
}

/* How many tasks have these names, from the root. */
static uint64_t count_tasks(const struct task_tally *tally, const char *names)
{
	uint64_t count = 0;

	TABLE_FOR_EACH(&tally->records, i) {
		const struct task_record *record = table__key(&tally->records, i);
		char text[1024] = "", *end = text;

		assert_false(record->stack->truncated);
		for (uint32_t depth = record->stack->count; depth--;) {
			const struct frame *frame = record->stack->frames[depth];

			assert_true(!depth || frame->line);
			end = stpcpy(stpcpy(end, frame->name), depth ? " " : "");
		}
		if (strcmp(text, names) == 0)
			count += *(uint64_t *)table__value(&tally->records, i);
	}
	return count;
}

static int sample(struct task_tally *tally, uint64_t deadline_ns)
{
	load();
	task_tally__init(tally);
	task_tally__begin_sample(tally, &(struct task_owner){}, 1);
	return asyncio__sample(&process, getpid(), tally, deadline_ns);
}

static void each_task_has_its_awaits(void **state)
{
	static const char *const single[] = {
		"parked meet_test to_thread [await Future]",
		"gathers [await _GatheringFuture]",
		"joins [await Task]",
		"Event.wait [await Future]",
		"iterates produces Queue.get [await Future]",
		"awaits_an_object wrapped old_style [await Future]",
		"in_a_thread [await Future]",
	};
	struct task_tally tally;

	assert_int_equal(sample(&tally, UINT64_MAX), 0);
	for (size_t i = 0; i < ARRAY_SIZE(single); i++)
		assert_int_equal(count_tasks(&tally, single[i]), 1);
	assert_int_equal(count_tasks(&tally, "calls_sleeps sleeps sleep [await Future]"), 2);
	assert_int_equal(tally.records.count, ARRAY_SIZE(single) + 1);
	task_tally__done(&tally);
}

static void a_sample_ends_at_its_deadline(void **state)
{
	struct task_tally tally;

	assert_int_equal(sample(&tally, 0), -E2BIG);
	task_tally__done(&tally);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_task_has_its_awaits),
		cmocka_unit_test(a_sample_ends_at_its_deadline),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

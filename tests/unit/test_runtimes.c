/* What is kept of a runtime's file and of a process, and what their release withdraws from BPF. */
#include <sys/stat.h>
#include <unistd.h>

#include "libtrace/runtime/runtimes.h"
#include "tests/unit/unit.h"

#define PYTHON "/usr/bin/python3"

struct published {
	int files, processes;
	uint32_t last_number;
};

static void count_file(void *context, const struct runtime_file_key *key,
		       const struct runtime_file *file)
{
	struct published *published = context;

	published->files += file ? 1 : -1;
	if (file)
		published->last_number = file->number;
}

static void count_process(void *context, const struct runtime_process_key *key,
			  const struct runtime_process *process)
{
	((struct published *)context)->processes += process ? 1 : -1;
}

static struct runtimes *new_runtimes(struct published *published)
{
	return runtimes__new(&(struct runtime_publisher){
		.file = count_file, .process = count_process, .context = published });
}

static void a_released_file_is_withdrawn_and_its_number_reused(void **state)
{
	OWNED_MEM char *path = realpath(PYTHON, NULL);
	struct stat status;

	if (!path || stat(path, &status)) {
		skip_because(PYTHON " is not installed");
		return;
	}

	static const struct symbol_options options;
	struct published published = {};
	OWNED(modules) *modules = modules__new(&options);
	OWNED(runtimes) *runtimes = new_runtimes(&published);
	struct module *python =
		modules__open(modules, &(struct mapped_file){ .tgid = getpid(),
							      .tid = getpid(),
							      .device = status.st_dev,
							      .inode = status.st_ino,
							      .path = path });

	for (uint32_t i = 0; i < 2 * MAX_RUNTIME_FILES; i++) {
		runtimes__meet_file(runtimes, python, MODULE_FIRST_FILE + i);
		assert_int_equal(published.files, 2); /* by its module, and by the guess */
		assert_int_equal(published.last_number, 0);
		runtimes__release_file(runtimes, MODULE_FIRST_FILE + i + 1);
		assert_int_equal(published.files, 2);
		runtimes__release_file(runtimes, MODULE_FIRST_FILE + i);
		assert_int_equal(published.files, 0);
	}
	assert_null(runtimes__next_problem(runtimes));
}

static void processes_are_released_to_make_room(void **state)
{
	struct published published = {};
	OWNED(runtimes) *runtimes = new_runtimes(&published);

	for (uint32_t i = 0; i < 3 * MAX_RUNTIME_PROCESSES; i++) {
		struct jit_walk walk = { .thread = &(struct runtime_thread){ .address_space = i },
					 .state = &(struct unwind_state){} };

		assert_int_equal(runtimes__walk_jit(runtimes, &walk, NULL), WALK_NOT_JIT);
		assert_int_equal(published.processes, i % MAX_RUNTIME_PROCESSES + 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_released_file_is_withdrawn_and_its_number_reused),
		cmocka_unit_test(processes_are_released_to_make_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <errno.h>
#include <unistd.h>

#include "libtrace/guard/guard.h"
#include "tests/unit/unit.h"

static void hang(void *unused)
{
	for (;;)
		pause();
}

static void note_tid(void *tid)
{
	*(pid_t *)tid = gettid();
}

static void hangs_in_one_process_do_not_end_reading_for_others(void **state)
{
	pid_t tid = 0;

	for (int i = 0; i < 4; i++)
		assert_int_equal(guard__call(getpid(), hang, &tid, sizeof(tid)), -ETIMEDOUT);
	assert_int_equal(guard__call(getpid(), note_tid, &tid, sizeof(tid)), -ETIMEDOUT);
	assert_int_equal(tid, 0);
	assert_int_equal(guard__call(getppid(), note_tid, &tid, sizeof(tid)), 0);
	/* That is another thread of the process that was given up. */
	assert_int_equal(guard__call(tid, note_tid, &tid, sizeof(tid)), -ETIMEDOUT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hangs_in_one_process_do_not_end_reading_for_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

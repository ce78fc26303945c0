#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libtrace/guard/child.h"
#include "libtrace/guard/guard.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

/* Above PID_MAX_LIMIT, so each is a process of its own. */
#define STRANGER 5000000

static _Atomic int clock_shift_s;
static sem_t released, returned;

/* While the clock is 3 s or more behind, a deadline has passed as soon as it is set. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = (int)syscall(SYS_clock_gettime, clock, time);

	time->tv_sec += clock_shift_s;
	return result;
}

static void hang(void *unused)
{
	sem_wait(&released);
	sem_post(&returned);
}

static void note_tid(void *tid)
{
	*(pid_t *)tid = gettid();
}

static bool is_served(uint32_t tid, int shift_s)
{
	pid_t worker = 0;

	clock_shift_s = shift_s;
	return guard__call(tid, note_tid, &worker, sizeof(worker)) == 0 && worker;
}

static void hang_at(uint32_t tid, int shift_s)
{
	clock_shift_s = shift_s;
	assert_int_equal(guard__call(tid, hang, &tid, sizeof(tid)), -ETIMEDOUT);
}

static void release(int count)
{
	for (int i = 0; i < count; i++) {
		sem_post(&released);
		sem_wait(&returned);
	}
	/* Each has yet to say that it is back, after which it sleeps. */
	scratch__shell(
		"while grep -L State:.S /proc/%d/task/*/status | grep -qv /task/%d/; do sleep 0.01; done",
		getpid(), getpid());
}

static void a_process_is_read_again_after_any_number_of_hangs(void **state)
{
	for (int round = 0; round < 3; round++) {
		pid_t own_thread = 0;

		clock_shift_s = 100;
		assert_int_equal(guard__call(getpid(), note_tid, &own_thread, sizeof(own_thread)),
				 0);
		for (int i = 0; i < 4; i++)
			hang_at(getpid(), -9 + 2 * i);
		assert_false(is_served(getpid(), 100));
		assert_false(is_served(own_thread, 100));
		assert_true(is_served(getppid(), 100));
		release(4);
		assert_false(is_served(getpid(), 10));
		assert_true(is_served(getpid(), 100));
	}
}

static void a_thread_that_hung_is_not_asked_again_at_once(void **state)
{
	hang_at(STRANGER, -3);
	/* Had this been asked, it would be a second hang. */
	hang_at(STRANGER, -5);
	assert_true(is_served(STRANGER, 10));
	sem_post(&released);
	release(1);
	assert_int_equal(sem_trywait(&released), 0);
	assert_true(is_served(STRANGER, 100));
}

static void stuck_threads_are_bounded_and_then_used_again(void **state)
{
	for (int i = 0; i < 32; i++)
		hang_at(STRANGER + i, -3);
	assert_false(is_served(getpid(), 100));
	release(32);
	assert_true(is_served(getpid(), 100));
}

static int try_to_open(struct child_call *call)
{
	*(uid_t *)call->out = geteuid();
	return open("/", O_PATH) < 0 ? -errno : 0;
}

static int never_return(struct child_call *call)
{
	return pause();
}

static int crash(struct child_call *call)
{
	return raise(SIGKILL);
}

static int call(struct child *child, int (*job)(struct child_call *), uid_t *ret_uid)
{
	return child__call(child,
			   &(struct child_call){
				   job, { -1, -1 }, .out = ret_uid, .out_size = sizeof(*ret_uid) });
}

static bool gives_up(void)
{
	return false;
}

static void a_parser_has_no_privilege_and_is_replaced(void **state)
{
	struct child child = { .is_parser = true };
	uid_t uid = 0;

	assert_int_equal(call(&child, crash, &uid), -EPIPE);
	child.keeps_waiting = gives_up;
	assert_int_equal(call(&child, never_return, &uid), -ETIMEDOUT);
	child.keeps_waiting = NULL;
	assert_int_equal(call(&child, try_to_open, &uid), -EMFILE);
	assert_int_not_equal(uid, 0);
	assert_int_equal(child.generation, 3);

	pid_t tgid = child.tgid;

	child__stop(&child);
	assert_int_equal(kill(tgid, 0), -1);
}

int main(void)
{
	/* The child comes first: sanitizers cannot follow a fork with other threads about. */
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_parser_has_no_privilege_and_is_replaced),
		cmocka_unit_test(a_process_is_read_again_after_any_number_of_hangs),
		cmocka_unit_test(a_thread_that_hung_is_not_asked_again_at_once),
		cmocka_unit_test(stuck_threads_are_bounded_and_then_used_again),
	};

	sem_init(&released, 0, 0);
	sem_init(&returned, 0, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "libtrace/sym/confined.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "libtrace/base/clock.h"

#define GUARD_BYTES (1 << 20)
#define HANDLER_STACK_BYTES (256 << 10)

static struct {
	void (*job)(void *data);
	void *data;
	ucontext_t caller;
	volatile int result;
} call;

static __thread volatile bool is_inside;

static void leave_with(int result)
{
	is_inside = false;
	call.result = result;
	setcontext(&call.caller);
}

void confined__leave(void)
{
	leave_with(0);
}

static void on_signal(int number)
{
	if (is_inside)
		leave_with(number == SIGVTALRM ? -ETIME : -EFAULT);
	/* Another thread's fault comes again, and is then fatal. */
	if (number == SIGSEGV)
		signal(number, SIG_DFL);
}

static void enter(void)
{
	is_inside = true;
	call.job(call.data);
	leave_with(0);
}

/* The job's, with the handler's above it. Only the pages that are touched take memory. */
static char *stacks(void)
{
	static char *start;
	size_t size = CONFINED_STACK_BYTES + HANDLER_STACK_BYTES;

	if (start)
		return start;

	char *guard = mmap(NULL, GUARD_BYTES + size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);

	if (guard == MAP_FAILED)
		return NULL;
	madvise(guard, GUARD_BYTES + size, MADV_NOHUGEPAGE);
	if (mprotect(guard, GUARD_BYTES, PROT_NONE)) {
		munmap(guard, GUARD_BYTES + size);
		return NULL;
	}
	return start = guard + GUARD_BYTES;
}

static int run_on_own_stack(void)
{
	static ucontext_t inside;

	call.result = -EINPROGRESS;
	getcontext(&call.caller);
	if (call.result != -EINPROGRESS)
		return call.result;
	getcontext(&inside);
	inside.uc_stack = (stack_t){ .ss_sp = stacks(), .ss_size = CONFINED_STACK_BYTES };
	sigdelset(&inside.uc_sigmask, SIGVTALRM);
	sigdelset(&inside.uc_sigmask, SIGSEGV);
	makecontext(&inside, enter, 0);
	setcontext(&inside);
	return -errno;
}

int confined__call(void (*job)(void *data), void *data, uint64_t cpu_ns)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };
	struct sigaction on_alarm, on_fault;
	stack_t handler_stack;
	timer_t timer;

	event._sigev_un._tid = gettid();
	if (!stacks() || timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer))
		return -errno;
	call.job = job;
	call.data = data;
	sigaltstack(&(stack_t){ .ss_sp = stacks() + CONFINED_STACK_BYTES,
				.ss_size = HANDLER_STACK_BYTES },
		    &handler_stack);
	sigaction(SIGVTALRM, &action, &on_alarm);
	sigaction(SIGSEGV, &action, &on_fault);
	timer_settime(timer, 0, &(struct itimerspec){ .it_value = clock__from_ns(cpu_ns) }, NULL);

	int result = run_on_own_stack();

	timer_delete(timer);
	sigaction(SIGSEGV, &on_fault, NULL);
	sigaction(SIGVTALRM, &on_alarm, NULL);
	sigaltstack(&handler_stack, NULL);
	return result;
}

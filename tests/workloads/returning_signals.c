/*
 * Returns from signal handlers for that many milliseconds of CPU time. The trampoline is its own,
 * and lies between two functions that never run.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HAS_RESTORER 0x04000000

#define FUNCTION(name, code)                                                                       \
	".type " name ", %function\n" name ": " code "\n.size " name ", . - " name "\n"
#ifdef __x86_64__
#define SIGRETURN "mov $15, %rax; syscall"
#else
#define SIGRETURN "mov x8, #139; svc #0"
#endif

__asm__(".pushsection .text\n.balign 16\n" FUNCTION("never_runs_either", "nop")
		FUNCTION("trampoline", SIGRETURN) FUNCTION("never_runs", "ret") ".popsection");

void trampoline(void);

static void on_signal(int number)
{
	for (volatile int i = 0; i < 300; i++)
		continue;
}

int main(int argc, char **argv)
{
	const struct {
		void (*handler)(int number);
		unsigned long flags;
		void (*restorer)(void);
		unsigned long mask;
	} action = { on_signal, HAS_RESTORER, trampoline, 0 };
	pid_t self = getpid();

	if (argc != 2 || syscall(SYS_rt_sigaction, SIGUSR1, &action, NULL, sizeof(action.mask)))
		return 1;
	for (clock_t end = strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000); clock() < end;) {
		for (int i = 0; i < 100; i++)
			kill(self, SIGUSR1);
	}
	return 0;
}

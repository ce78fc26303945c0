/*
 * Calls marked() in processes that fork, exec, rename themselves and lose their main thread.
 * Arguments, or else lines of stdin, are commands with a number; each line is answered with the
 * process's id and whether marked() has a breakpoint.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLS 10

#if defined(__x86_64__)
#define HAS_BREAKPOINT(code) (*(const volatile unsigned char *)(code) == 0xcc)
#else
#define HAS_BREAKPOINT(code) (*(const volatile unsigned int *)(code) >> 21 == 0x6a1)
#endif

static volatile int sink;
static const char *self;

__attribute__((noinline)) int marked(int number)
{
	return sink = number;
}

static void call(int count)
{
	for (int i = 0; i < count; i++)
		marked(i);
}

/* A binary tree of short-lived processes. Half of them exec. */
static void tree(int depth)
{
	char word[16];

	snprintf(word, sizeof(word), "%d", depth - 1);
	for (int i = 0; depth && i < 2; i++) {
		if (fork())
			continue;
		if (i)
			execl(self, self, "tree", word, NULL);
		tree(depth - 1);
		_exit(0);
	}
	while (wait(NULL) > 0)
		continue;
	call(CALLS);
}

static void *tree_in_thread(void *depth)
{
	tree((int)(long)depth);
	return NULL;
}

/* Through pointers, so that the compiler leaves the calls alone. */
static void use_libc(int count)
{
	size_t (*volatile length)(const char *) = strlen;
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;
	void *(*volatile fill)(void *, int, size_t) = memset;
	pthread_spinlock_t lock;
	char text[200] = "", other[200];

	for (int i = 0; i < count; i++) {
		fill(text, 'a' + i % 26, 1 + i % 199);
		copy(other, text, sizeof(text));
		if (length(other) <= (size_t)i % 199 || other[0] != 'a' + i % 26)
			abort();
		pthread_spin_init(&lock, 0);
		pthread_spin_trylock(&lock);
	}
}

#if defined(__x86_64__)
/* Older kernels take its first two instructions for jumps, so no breakpoint may be there. */
__asm__(".text; .globl all_ones; .type all_ones, @function; all_ones: .cfi_startproc;"
	"vpcmpeqd %xmm0, %xmm0, %xmm0; .byte 0x64; vpcmpeqd %xmm0, %xmm0, %xmm0;"
	"movd %xmm0, %eax; ret;"
	".cfi_endproc; .size all_ones, . - all_ones");
int all_ones(double zero);

/* The kernel allows no probe on their first instructions. */
__asm__(".text; .globl marked_lock, marked_halt; .type marked_lock, @function;"
	".type marked_halt, @function; marked_lock: lock incw (%rdi); ret; marked_halt: hlt");

static void use_vectors(int count)
{
	for (int i = 0; i < count; i++) {
		if (all_ones(0) != -1 || HAS_BREAKPOINT(all_ones) ||
		    HAS_BREAKPOINT((char *)all_ones + 4))
			abort();
	}
}
#else
#define use_vectors call
#endif

static void *serve(void *unused);

static void obey(const char *command, int number)
{
	pthread_t thread;

	if (!strcmp(command, "call")) {
		call(number);
	} else if (!strcmp(command, "tree")) {
		tree(number);
	} else if (!strcmp(command, "thread")) {
		pthread_create(&thread, NULL, tree_in_thread, (void *)(long)number);
		pthread_join(thread, NULL);
	} else if (!strcmp(command, "libc")) {
		use_libc(number);
	} else if (!strcmp(command, "vectors")) {
		use_vectors(number);
	} else if (!strcmp(command, "fork")) {
		/* The child takes over the conversation. */
		if (fork())
			exit(wait(NULL) < 0);
	} else if (!strcmp(command, "behead")) {
		pthread_create(&thread, NULL, serve, NULL);
		pthread_exit(NULL);
	} else if (command[0] == '=') {
		prctl(PR_SET_NAME, command + 1);
	}
}

static void *serve(void *unused)
{
	char command[32];
	int number;

	for (;;) {
		printf("%d %d\n", getpid(), HAS_BREAKPOINT(marked));
		fflush(stdout);
		if (scanf("%31s %d", command, &number) != 2)
			exit(0);
		obey(command, number);
	}
	return unused;
}

int main(int argc, char **argv)
{
	self = argv[0];
	if (argc == 1)
		serve(NULL);
	for (int i = 1; i + 1 < argc; i += 2)
		obey(argv[i], (int)strtol(argv[i + 1], NULL, 10));
	return 0;
}

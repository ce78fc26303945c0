// cc: clang
// flags: -fuse-ld=lld -ffunction-sections -fno-omit-frame-pointer -fno-asynchronous-unwind-tables
// flags: -mllvm -enable-shrink-wrap=false
/*
 * Built as a browser is: many functions with frame pointers, traps between them, and no .eh_frame.
 * main() calls gateway(), that a step_N(), that its helper_N(), and that leaf().
 * Each sets up its frame first: one that does so after a jump table looks like two functions.
 */
#include <stdio.h>

#define APART __attribute__((noinline))
#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_32(X, n) TIMES_8(X, n##0) TIMES_8(X, n##1) TIMES_8(X, n##2) TIMES_8(X, n##3)
#define EACH(X) TIMES_32(X, 1) TIMES_32(X, 2) TIMES_32(X, 3) TIMES_32(X, 4)

static volatile unsigned long sink;

/* It keeps no frame, so the frame pointer would pass over its caller. */
void leaf(void);
/* As V8's way into C++: it moves its return address to put a word beneath, then makes a frame. */
void gateway(void (*callee)(void));

#ifdef __x86_64__
__asm__(".text\n"
	".balign 64, 0xcc\n"
	"push %rbp; mov %rsp, %rbp; push %rdi; push %rsi; mov (%rbp), %rbp; jmp *%rcx\n"
	".balign 64, 0xcc\n"
	".type gateway, @function\n"
	"gateway: pop %rax; push %rdi; push %rax\n"
	"push %rbp; mov %rsp, %rbp; and $-16, %rsp; call *%rdi; leave\n"
	"pop %rcx; mov $1, %edx; lea (%rsp, %rdx, 8), %rsp; push %rcx; ret\n"
	".size gateway, . - gateway\n"
	".balign 64, 0xcc\n"
	".type leaf, @function\n"
	"leaf: push %rbx; mov $500, %ebx; 1: dec %ebx; jnz 1b; pop %rbx; ret\n"
	".size leaf, . - leaf\n");
#else
APART void gateway(void (*callee)(void))
{
	callee();
	sink++;
}

APART void leaf(void)
{
	for (int i = 0; i < 100; i++)
		sink++;
}
#endif

#define CASE(n, k)                                                                                 \
	case k:                                                                                    \
		__asm__ volatile("# case " #k);                                                    \
		helper_##n();                                                                      \
		break;

#define DEFINE(n)                                                                                  \
	APART static void helper_##n(void)                                                         \
	{                                                                                          \
		leaf();                                                                            \
		sink += (n);                                                                       \
	}                                                                                          \
	APART static void step_##n(void)                                                           \
	{                                                                                          \
		switch (sink % 7) {                                                                \
			CASE(n, 1) CASE(n, 2) CASE(n, 3) CASE(n, 4) CASE(n, 5)                     \
		}                                                                                  \
		sink++;                                                                            \
	}
#define ADDRESS(n) step_##n,

EACH(DEFINE)

int main(void)
{
	static void (*const steps[])(void) = { EACH(ADDRESS) };
	void (*volatile enter)(void (*)(void)) = gateway;

	puts("ready");
	fflush(stdout);
	for (unsigned long i = 0;; i++)
		enter(steps[i % (sizeof(steps) / sizeof(*steps))]);
}

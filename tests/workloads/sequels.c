/*
 * usage: sequels MODE
 * Calls where what comes next matters. It says "ready". In the first two modes it then waits for a
 * line, makes CALLS calls, and prints what it computed.
 *
 *   vector   each returns to a vector instruction, which x86's uprobes take for a jump
 *   longjmp  every other one is left by longjmp. The nanoseconds that the rest took go to stderr
 *   busy     one function is called from many places in turn, for ever
 *   children each in turn calls until there is a breakpoint where it returns; prints how many saw
 * one
 */
#include <setjmp.h>
#include <stdbool.h>
#include <sys/wait.h>

#include "tests/workloads/steady.h"

#define CALLS 20
#define CHILDREN 34
#define FOUR_TIMES(call) ((call), (call), (call), (call))

#define FUNCTION(name, code)                                                                       \
	__asm__(".text\n.balign 16\n.globl " #name "\n.type " #name ", %function\n" #name          \
		":\n" code "\n.size " #name ", .-" #name);                                         \
	int name(int number)

static jmp_buf way_out;
static volatile int turn;

FRAME void leave_on_even_turns(void)
{
	if (turn % 2 == 0)
		longjmp(way_out, 1);
}

FRAME void nap(void)
{
	nap_ns(5 * MS);
}

void (*volatile chosen)(void) = nap;

FRAME void named_by_caller(void)
{
	chosen();
}

FRAME void found_by_calls(void)
{
	chosen();
}

void (*volatile unnamed)(void) = found_by_calls;

#ifdef __x86_64__
FUNCTION(loop_then_call, "shr %edi; jnz loop_then_call;"
			 "push %rax; call leave_on_even_turns; pop %rax; ret");
#define ONES_AFTER(call)                                                                           \
	"push %rax;" call "; vpcmpeqd %xmm0, %xmm0, %xmm0; movd %xmm0, %eax;"                      \
	"pxor %xmm0, %xmm0; pop %rdx; ret"
FUNCTION(ones_after_named, ONES_AFTER("call named_by_caller"));
FUNCTION(ones_after_unnamed, ONES_AFTER("call *unnamed(%rip)"));
#else
FUNCTION(loop_then_call, "1: lsr w0, w0, 1; cbnz w0, 1b; stp x29, x30, [sp, -16]!;"
			 "bl leave_on_even_turns; ldp x29, x30, [sp], 16; ret");
FUNCTION(ones_after_named, "ret");
FUNCTION(ones_after_unnamed, "ret");
#endif

static int call_before_vectors(void)
{
	int sum = 0;

	for (int i = 0; i < CALLS; i++)
		sum += ones_after_named(0) + ones_after_unnamed(0);
	return sum;
}

/* Nothing is kept in registers, so every call has the same ones. */
static int call_and_leave(void)
{
	static volatile int64_t began_ns, took_ns;

	for (turn = 0; turn < CALLS; turn = turn + 1) {
		began_ns = clock_ns(CLOCK_MONOTONIC);
		if (setjmp(way_out)) {
			nap();
			continue;
		}
		loop_then_call(8);
		took_ns = took_ns + clock_ns(CLOCK_MONOTONIC) - began_ns;
	}
	fprintf(stderr, "%ld\n", took_ns);
	return turn;
}

FRAME void step(void)
{
	spin(20000);
}

static volatile bool returns_to_breakpoint;

FRAME void look_at_caller(void)
{
#ifdef __x86_64__
	returns_to_breakpoint = *(volatile uint8_t *)__builtin_return_address(0) == 0xcc;
#else
	returns_to_breakpoint = *(volatile uint32_t *)__builtin_return_address(0) == 0xd42000a0;
#endif
}

static int call_in_children(void)
{
	int probed = 0;

	chosen = look_at_caller;
	for (int status = 0; !status && probed < CHILDREN; probed += !status) {
		if (fork() == 0) {
			for (int i = 0; i < 5000 && !returns_to_breakpoint; i++) {
				nap_ns(MS);
				unnamed();
			}
			_exit(!returns_to_breakpoint);
		}
		wait(&status);
	}
	return probed;
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";

	say("ready");
	while (strcmp(mode, "busy") == 0) {
		FOUR_TIMES(FOUR_TIMES(step()));
	}
	if (strcmp(mode, "children") == 0)
		return printf("%d\n", call_in_children()) < 0;
	while (getchar() == '\n') {
		printf("%d\n", strcmp(mode, "vector") ? call_and_leave() : call_before_vectors());
		fflush(stdout);
	}
	return 0;
}

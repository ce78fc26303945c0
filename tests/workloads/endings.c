/*
 * Functions that end in every way that a compiler or an assembler has. It says "ready", waits for
 * a line, calls each CALLS times, and prints what it computed.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif

#define CALLS 20
#define NAP_US 2000

volatile int sink;

KEPT __attribute__((cold)) int rarely(int number)
{
	return sink += number;
}

KEPT int ends_in_cold_part(int number)
{
	if (number % 4)
		return number + 1;

	int first = rarely(number);

	return first * rarely(first) + 2;
}

KEPT int nap(int number)
{
	usleep(NAP_US);
	return number + 3;
}

KEPT int ends_in_tail_call(int number)
{
	return nap(number * 2);
}

KEPT int ends_in_library(int number)
{
	return usleep(NAP_US + number);
}

int (*volatile chosen)(int) = nap;

KEPT int ends_through_pointer(int number)
{
	return chosen(number);
}

/* Its caller does not name it either. */
KEPT int hidden_both_ways(int number)
{
	return chosen(number + 1);
}

KEPT int ends_in_switch(int number)
{
	switch (number % 7) {
	case 0:
		return sink + 11;
	case 1:
		return sink * number;
	case 2:
		return sink ^ 0xc3c3c3;
	case 3:
		return sink / number;
	case 4:
		return sink << 2;
	case 5:
		return number - sink;
	default:
		return 0;
	}
}

#define FUNCTION(name, code)                                                                       \
	__asm__(".text\n.balign 16\n.globl " #name "\n.type " #name ", %function\n" #name          \
		":\n" code "\n.size " #name ", .-" #name);                                         \
	int name(int number)

#ifdef __x86_64__
FUNCTION(ends_at_once, "ret");
FUNCTION(ends_after_loop, "shr %edi; jnz ends_after_loop; mov %edi, %eax; ret");
FUNCTION(ends_past_data, "mov 1f(%rip), %eax; jmp 2f; 1: .long 0xc3c3c3c3; 2: ret");
#else
FUNCTION(ends_at_once, "ret");
FUNCTION(ends_after_loop, "1: lsr w0, w0, 1; cbnz w0, 1b; ret");
FUNCTION(ends_past_data, "mov w0, 0; ldr w0, 1f; b 2f; 1: .long 0xd65f03c0; 2: ret");
#endif

static ucontext_t fibers[2], home;
static int turns[2];

KEPT int ends_on_other_thread(int who)
{
	swapcontext(&fibers[who], &home);
	return who;
}

static void run_fiber(int who)
{
	for (int i = 0; i < CALLS / 2; i++)
		turns[ends_on_other_thread(who)] += who + 1;
}

static void *resume(void *fiber)
{
	swapcontext(&home, fiber);
	return NULL;
}

/* The two fibers' calls overlap, and each turn is on a new thread. */
static void take_turns(void)
{
	static char stacks[2][65536];
	pthread_t thread;

	for (int who = 0; who < 2; who++) {
		getcontext(&fibers[who]);
		fibers[who].uc_stack =
			(stack_t){ .ss_sp = stacks[who], .ss_size = sizeof(stacks[who]) };
		fibers[who].uc_link = &home;
		makecontext(&fibers[who], (void (*)(void))run_fiber, 1, who);
	}
	for (int turn = 0; turn < CALLS + 2; turn++) {
		pthread_create(&thread, NULL, resume, &fibers[turn % 2]);
		pthread_join(thread, NULL);
	}
}

int (*volatile hidden)(int) = hidden_both_ways;

int main(int argc, char **argv)
{
	unsigned int sum = 0;

	setlinebuf(stdout);
	printf("ready %d\n", argc);
	while (getchar() == '\n') {
		for (int i = 0; i < CALLS; i++) {
			sum = sum * 31 + ends_in_cold_part(i) + ends_in_tail_call(i);
			sum = sum * 31 + ends_in_library(i) + ends_through_pointer(i) + hidden(i);
			sum = sum * 31 + ends_in_switch(i) + ends_after_loop(100) +
			      ends_past_data(i);
			ends_at_once(i);
		}
		take_turns();
		printf("%u %d %d\n", sum, turns[0], turns[1]);
	}
	return 0;
}

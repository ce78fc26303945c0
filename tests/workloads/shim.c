/* Spins below two shims in anonymous memory, which are as CPython 3.12's trampolines. */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __x86_64__
#define KEEP_FRAME_RECORD() ((void)0)
/* sub $8, %rsp; call *%rdi; add $8, %rsp; ret */
static const uint8_t code[] = { 0x48, 0x83, 0xec, 8, 0xff, 0xd7, 0x48, 0x83, 0xc4, 8, 0xc3 };
#else
/* Past code with no rules, only a frame record places a frame. arm64's distributions keep them. */
#define KEEP_FRAME_RECORD() (sink = (unsigned long)__builtin_frame_address(0))
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
static const uint32_t code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif

static void (*shim)(void (*callee)(void));
static volatile unsigned long sink;

/* It is so short that many samples fall in its shim. */
static void inner(void)
{
	sink++;
}

static void outer(void)
{
	KEEP_FRAME_RECORD();
	for (;;)
		shim(inner);
}

int main(void)
{
	char *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		err(1, "cannot map the shim");
	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	shim = (void *)page;
	KEEP_FRAME_RECORD();
	puts("ready");
	fflush(stdout);
	shim(outer);
	return (int)sink;
}

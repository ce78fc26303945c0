/* A small program that runs through 6,000 distinct unwind rules, without end. Only on x86-64. */
#include <stdio.h>

void descend(void);

#ifdef __x86_64__
__asm__(".text\n"
	".globl descend\n"
	".type descend, @function\n"
	"descend:\n"
	".cfi_startproc\n"
	".rept 6000\n"
	"dec %rsp\n"
	".cfi_adjust_cfa_offset 1\n"
	".endr\n"
	"add $6000, %rsp\n"
	".cfi_adjust_cfa_offset -6000\n"
	"ret\n"
	".cfi_endproc\n"
	".size descend, . - descend\n");
#else
void descend(void)
{
}
#endif

int main(void)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		descend();
}

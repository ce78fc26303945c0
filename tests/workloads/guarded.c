// flags: -fuse-ld=lld
/*
 * Fires a USDT probe 100 times for each line "go", if its semaphore is raised. After every line it
 * prints whether it is, and the copy of it that lld's layout leaves in the mapping before.
 * With an argument it keeps that mapping writable, as a static musl program does.
 */
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define _SDT_HAS_SEMAPHORES 1 // NOLINT(bugprone-reserved-identifier)
#include <sys/sdt.h>

volatile unsigned short shop_order_semaphore __attribute__((section(".probes")));

static volatile unsigned short *find_copy(void)
{
	const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR);
	size_t shifts[2] = {}, count = 0;

	for (size_t i = 0; i < getauxval(AT_PHNUM) && count < 2; i++) {
		if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_W)
			shifts[count++] = segments[i].p_vaddr - segments[i].p_offset;
	}
	return (void *)((size_t)&shop_order_semaphore - shifts[1] + shifts[0]);
}

int main(int argc, char **argv)
{
	volatile unsigned short *copy = find_copy();
	char line[64];

	if (argc > 1)
		mprotect((void *)((size_t)copy & -(size_t)getpagesize()), 1,
			 PROT_READ | PROT_WRITE);
	do {
		printf("%d %d\n", shop_order_semaphore != 0, *copy);
		fflush(stdout);
		if (!fgets(line, sizeof(line), stdin))
			break;
		for (int i = 0; line[0] == 'g' && i < 100; i++) {
			if (shop_order_semaphore)
				DTRACE_PROBE1(shop, order, i);
		}
	} while (1);
	return 0;
}

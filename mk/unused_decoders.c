/*
 * Capstone's tables for every processor would cost each tool 4 MB and some milliseconds to
 * relocate. Linked before its archive, this keeps every decoder but x86's out of the program.
 */
#include <stdlib.h>

#define LEAVE_OUT(decoder)                                                                         \
	void decoder##_global_init(void) __attribute__((alias("left_out")));                       \
	void decoder##_option(void) __attribute__((alias("left_out")))

static void left_out(void)
{
	abort();
}

LEAVE_OUT(AArch64);
LEAVE_OUT(ARM);
LEAVE_OUT(BPF);
LEAVE_OUT(EVM);
LEAVE_OUT(M680X);
LEAVE_OUT(M68K);
LEAVE_OUT(MOS65XX);
LEAVE_OUT(Mips);
LEAVE_OUT(PPC);
LEAVE_OUT(RISCV);
LEAVE_OUT(SH);
LEAVE_OUT(Sparc);
LEAVE_OUT(SystemZ);
LEAVE_OUT(TMS320C64x);
LEAVE_OUT(TRICORE);
LEAVE_OUT(WASM);
LEAVE_OUT(XCore);

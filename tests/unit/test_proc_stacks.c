#include "libtrace/stacks/proc_stacks.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define TEXT 0xffffffff81000000

static const char kallsyms[] = "ffffffff81000000 T _stext\n"
			       "ffffffff81000100 t wait\n"
			       "ffffffff81000140 t wait.isra.0\n"
			       "ffffffff81000200 t wait\n"
			       "ffffffff81000280 T vfs_read\n"
			       "ffffffff81000500 T _etext\n"
			       "ffffffffc0000000 t xfs_read\t[xfs]\n"
			       "ffffffffc0000100 t xfs_write\t[xfs]\n";

static void places_each_frame_or_leaves_it_unnamed(void **state)
{
	char text[] = "[<0>] wait+0x11/0x80\n"
		      "[<0>] wait+0x12/0x40\n"
		      "[<0>] wait.isra.0+0x13/0xc0\n"
		      "[<0>] xfs_read+0x14/0x100 [xfs]\n"
		      "[<0>] unloaded+0x15/0x20\n"
		      "[<0>] 0xffffffffc1234567\n"
		      "[<0>] vfs_read+0x1";
	const uint64_t expected[] = { TEXT + 0x211,	  TEXT + 0x112, TEXT + 0x153,
				      0xffffffffc0000014, UINT64_MAX,	UINT64_MAX };
	uint64_t frames[MAX_KERNEL_FRAMES];
	struct frame frame;

	scratch__write("kallsyms", "w", kallsyms);

	OWNED(kernel_symbols) *symbols = kernel_symbols__new(scratch__path("kallsyms"));
	struct proc_stacks stacks = PROC_STACKS(symbols);

	assert_int_equal(proc_stacks__parse(&stacks, text, frames), ARRAY_SIZE(expected));
	assert_memory_equal(frames, expected, sizeof(expected));
	kernel_symbols__resolve(symbols, frames[4] - 1, &frame);
	assert_true(frame.unnamed);
	proc_stacks__done(&stacks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(places_each_frame_or_leaves_it_unnamed),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}

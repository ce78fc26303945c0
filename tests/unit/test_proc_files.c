#include <string.h>
#include <sys/sysmacros.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/procinfo.h"
#include "libtrace/sys/procmaps.h"
#include "tests/unit/unit.h"

static FILE *stream(const char *text)
{
	return fmemopen((char *)text, strlen(text), "r");
}

static void mappings_are_found_by_address(void **state)
{
	OWNED_FILE FILE *file =
		stream("1000-2000 r--p 00000000 103:02 77     /srv/my app\n"
		       "2000-3000 r-xp 00001000 103:02 77     /srv/my app (deleted)\n"
		       "2800-3000 r-xp 00001800 103:02 77     /seen/twice\n"
		       "nonsense\n"
		       "5000-6000 rwxp 00000000 00:00 0 \n");
	OWNED_PROCMAPS maps = {};

	assert_int_equal(procmaps__parse(&maps, file, PROCMAPS_EXECUTABLE), 0);
	assert_int_equal(maps.mappings.count, 2);
	assert_null(procmaps__find(&maps, 0x1fff));
	assert_null(procmaps__find(&maps, 0x3000));
	assert_string_equal(procmaps__find(&maps, 0x5000)->path, "");

	const struct procmap *code = procmaps__find(&maps, 0x2fff);
	assert_string_equal(code->path, "/srv/my app (deleted)");
	assert_int_equal(code->offset, 0x1000);
	assert_int_equal(code->device, makedev(0x103, 2));
	assert_int_equal(code->inode, 77);
}

static void a_process_s_name_cannot_shift_its_fields(void **state)
{
	OWNED_FILE FILE *status =
		stream("Name:\tUid:\t0\nTgid:\t900\nUid:\t33\t34\t35\t36\nNStgid:\t900\t41\t7\n");
	OWNED_FILE FILE *stat = stream(
		"900 (a) S 1\n2) S 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 500 20 21\n");
	struct procinfo info;

	assert_int_equal(procinfo__parse(status, stat, &info), 0);
	assert_int_equal(info.real_uid, 33);
	assert_int_equal(info.effective_uid, 34);
	assert_int_equal(info.own_tgid, 7);
	assert_true(info.is_nested);
	assert_int_equal(info.start_ns, 500 * NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(mappings_are_found_by_address),
		cmocka_unit_test(a_process_s_name_cannot_shift_its_fields),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <string.h>

#include "libtrace/sys/folders.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static void folders_made_meanwhile_hide_no_other(void **state)
{
	int old = 0;

	scratch__shell("mkdir top; cd top; touch file; ln -s .. link; "
		       "for n in $(seq 20); do mkdir old$n; done");

	OWNED_FOLDERS FTS *folders = folders__open("top");

	assert_string_equal(folders__next(folders)->fts_path, "top");
	scratch__shell("for n in $(seq 20); do mkdir top/a$n top/z$n; done");
	for (const FTSENT *folder; (folder = folders__next(folders));) {
		assert_non_null(strchr("aoz", folder->fts_name[0]));
		old += folder->fts_name[0] == 'o';
	}
	assert_int_equal(old, 20);
}

static void a_missing_top_has_no_folders(void **state)
{
	OWNED_FOLDERS FTS *folders = folders__open("missing");

	assert_null(folders__next(folders));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(folders_made_meanwhile_hide_no_other),
		cmocka_unit_test(a_missing_top_has_no_folders),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}

/* How a script frame's name is put together, and taken apart again for its line. */
#include <string.h>

#include "libtrace/runtime/name_text.h"
#include "tests/unit/unit.h"

#define SET(name, part, text) ((name).part##_size = strlen(strcpy((char *)(name).part, text)))

static void each_part_is_optional_and_a_cut_is_shown(void **state)
{
	struct runtime_name name = {};
	char text[RUNTIME_TEXT_BYTES];

	SET(name, function, "get");
	runtime_name__format(&name, "::", text);
	assert_string_equal(text, "get");
	SET(name, scope, "Cache");
	SET(name, source, "/srv/cache.php");
	runtime_name__format(&name, "::", text);
	assert_string_equal(text, "Cache::get (cache.php)");
	name.scope_size = name.function_size = name.source_size = 1000;
	runtime_name__format(&name, "::", text);
	assert_string_equal(text, "...Cache::get... (cache.php)");
}

static void parentheses_may_be_in_either_part(void **state)
{
	char text[] = "block (2 levels) in run (job (1).rb)", bare[] = "operator()";

	assert_string_equal(name_text__split(text), "job (1).rb");
	assert_string_equal(text, "block (2 levels) in run");
	assert_null(name_text__split(bare));
	assert_string_equal(bare, "operator()");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_part_is_optional_and_a_cut_is_shown),
		cmocka_unit_test(parentheses_may_be_in_either_part),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

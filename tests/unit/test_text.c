#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "tests/unit/unit.h"

static void expect_printable(const char *text, const char *expected)
{
	OWNED_MEM char *copy = mem__strdup(text);

	text__make_printable(copy);
	assert_string_equal(copy, expected);
}

static void decodes_every_length(void **state)
{
	uint32_t character;

	assert_int_equal(text__decode("", &character), 0);
	assert_int_equal(text__decode("a", &character), 1);
	assert_int_equal(text__decode("\xc3\xa9", &character), 2);
	assert_int_equal(character, 0xe9);
	assert_int_equal(text__decode("\xe2\x82\xac", &character), 3);
	assert_int_equal(character, 0x20ac);
	assert_int_equal(text__decode("\xf4\x8f\xbf\xbf", &character), 4);
	assert_int_equal(character, 0x10ffff);
}

static void replaces_controls(void **state)
{
	expect_printable("caf\xc3\xa9 ok", "caf\xc3\xa9 ok");
	expect_printable("\033[2J\n\t\x7f", "?[2J???");
	expect_printable("\xc2\x9b", "??");
	expect_printable("\xe2\x80\xa8", "???");
}

static void replaces_invalid_utf8(void **state)
{
	expect_printable("\xc0\xaf", "??");
	expect_printable("\xed\xa0\x80", "???");
	expect_printable("\xf4\x90\x80\x80", "????");
	/* The kernel cuts a thread's name at a byte. */
	expect_printable("x\xe2\x82", "x??");
}

static void matches_ends(void **state)
{
	assert_true(text__starts_with("abc", "ab") && text__ends_with("abc", "bc"));
	assert_true(text__starts_with("", "") && text__ends_with("", ""));
	assert_false(text__starts_with("ab", "abc") || text__ends_with("bc", "abc"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(decodes_every_length),
		cmocka_unit_test(replaces_controls),
		cmocka_unit_test(replaces_invalid_utf8),
		cmocka_unit_test(matches_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

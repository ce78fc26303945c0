#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/sym/demangle.h"
#include "tests/unit/unit.h"

static void expect(const char *symbol, const char *wanted)
{
	OWNED_MEM char *trimmed = mem__strdup(symbol);

	demangle__trim(trimmed);

	OWNED_MEM char *name = demangle__symbol(trimmed);
	assert_string_equal(name ?: trimmed, wanted);
}

static void cxx_loses_parameters_and_tags(void **state)
{
	expect("_ZN5store5Table6lookupEPKcm", "store::Table::lookup");
	expect("_ZNK5store5Table4nameB5cxx11Ev", "store::Table::name");
	expect("_ZN12_GLOBAL__N_14workEi", "(anonymous namespace)::work");
	expect("_ZN5store5TableclEi", "store::Table::operator()");
	expect("_Z3maxIiET_S0_S0_", "max<int>");
	expect("_ZThn8_N5store5Table5flushEb", "non-virtual thunk to store::Table::flush");
	expect("_ZZNK5store5Table4scanEiENKUlPKcE_clES2_",
	       "store::Table::scan::{lambda#1}::operator()");
	expect("_ZZN1AclEiENKUlvE_clEv", "A::operator()::{lambda#1}::operator()");
	expect("_ZNSt8functionIFviEE4swapERS1_", "std::function<void (int)>::swap");
	expect("_ZN1AIN12_GLOBAL__N_11BEE1fEv", "A<(anonymous namespace)::B>::f");
}

static void rust_loses_hashes(void **state)
{
	expect("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", "core::ptr::drop_in_place");
	expect("_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17hfedcba9876543210E.llvm.1234",
	       "app::main::{{closure}}");
	expect("_RNvNtCs1234_3app3net5serve", "app::net::serve");
}

static void copies_and_pieces_share_their_function_s_name(void **state)
{
	expect("parse.cold", "parse");
	expect("parse.constprop.0.isra.0", "parse");
	expect("parse.part.12.cold", "parse");
	expect("_ZN5store4loadEi.lto_priv.0", "store::load");
	expect("memcpy@@GLIBC_2.14", "memcpy");
	expect("__GI_abort", "abort");
	expect("main._omp_fn.0", "main._omp_fn.0");
	expect("pkg.partition", "pkg.partition");
	expect("_Znonsense", "_Znonsense");
}

static void long_names_are_demangled(void **state)
{
	char symbol[2048] = "_ZN";

	for (int i = 0; i < 300; i++)
		snprintf(symbol + strlen(symbol), 8, "%s", i < 299 ? "4name" : "1fEv");

	OWNED_MEM char *name = demangle__symbol(symbol);
	assert_non_null(name);
	assert_true(text__ends_with(name, "name::name::f"));
}

/* Each argument is the one before, twice: 2^34 copies of "int" in all. */
static void a_name_that_explodes_is_cut(void **state)
{
	const char *digits = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	char symbol[1024] = "_Z1fI1AIiiE";

	for (const char *digit = digits; digit[1]; digit++)
		snprintf(symbol + strlen(symbol), 16, "S0_IS%c_S%c_E", *digit, *digit);
	snprintf(symbol + strlen(symbol), 4, "Evv");

	OWNED_MEM char *name = demangle__symbol(symbol);
	assert_non_null(name);
	assert_in_range(strlen(name), 4000, 4200);
	assert_true(text__ends_with(name, "..."));
}

/* It binds 62^10 lifetimes, in a part that is not printed. The test is that this returns. */
static void a_name_that_never_ends_is_given_up(void **state)
{
	assert_null(demangle__symbol("_RNvC1a1bINvC1a1bFGZZZZZZZZZZ_EuE"));
	expect("_ZN1a1bEv", "a::b");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cxx_loses_parameters_and_tags),
		cmocka_unit_test(rust_loses_hashes),
		cmocka_unit_test(copies_and_pieces_share_their_function_s_name),
		cmocka_unit_test(long_names_are_demangled),
		cmocka_unit_test(a_name_that_explodes_is_cut),
		cmocka_unit_test(a_name_that_never_ends_is_given_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

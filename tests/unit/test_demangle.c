#include <string.h>
#include <sys/resource.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/sym/confined.h"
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

static char *repeated(const char *start, const char *part, int count, const char *end)
{
	char *symbol = mem__alloc(strlen(start) + count * strlen(part) + strlen(end) + 1, 1);
	char *at = stpcpy(symbol, start);

	while (count--)
		at = stpcpy(at, part);
	stpcpy(at, end);
	return symbol;
}

static void no_depth_overflows_the_stack(void **state)
{
	static const char *const shapes[][3] = {
		{ "_ZN1a", "IRT_E", "Ev" },   { "_ZN1aIRT_E", "IOS0_E", "Ev" },
		{ "_Z1fI", "P", "iEvv" },     { "_Z1fI", "1aI", "iEvv" },
		{ "_Z", "Z", "1fvE1gv" },     { "_Z1fIX", "ng", "Li1EEEvv" },
		{ "_R", "Nv", "C1a1b" },      { "_RINvC1a1b", "R", "uE" },
		{ "_RINvC1a1b", "T", "B_E" },
	};
	struct rlimit before;

	getrlimit(RLIMIT_STACK, &before);
	setrlimit(RLIMIT_STACK, &(struct rlimit){ 256 << 10, before.rlim_max });
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		for (int bytes = 250; bytes <= 4000; bytes += 250) {
			OWNED_MEM char *symbol =
				repeated(shapes[i][0], shapes[i][1], bytes / strlen(shapes[i][1]),
					 shapes[i][2]);

			free(demangle__symbol(symbol));
		}
	}

	OWNED_MEM char *symbol = repeated("_Z1fI", "P", 900, "iEvv");
	OWNED_MEM char *wanted = repeated("f<int", "*", 900, ">");

	expect(symbol, wanted);
	setrlimit(RLIMIT_STACK, &before);
}

__attribute__((no_sanitize("address"))) static void recurse(void *depth)
{
	volatile char frame[1000] = {};

	if (++*(volatile size_t *)depth)
		recurse(depth);
	frame[0]++;
}

static void a_parser_that_faults_is_given_up(void **state)
{
	for (int round = 0; round < 2; round++) {
		size_t depth = 0;

		assert_int_equal(confined__call(recurse, &depth, 10 * NSEC_PER_SEC), -EFAULT);
		assert_true(depth > 1000);
	}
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
		cmocka_unit_test(no_depth_overflows_the_stack),
		cmocka_unit_test(a_parser_that_faults_is_given_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

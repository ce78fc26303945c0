#include <unistd.h>

#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/v8/code.h"
#include "tests/unit/unit.h"

enum {
	STREAM_TYPE = 0xc0,
	CODE_TYPE,
	SHARED_TYPE
};

#define OBJECT(words) ((uintptr_t)(words) + 1)
#define INTEGER(value) ((uint64_t)(value) << 32)

static void an_array_as_long_as_a_type_is_no_map(void **state)
{
	const struct v8_process process = { .layout.shared_type = SHARED_TYPE,
					    .code = { .code_type = CODE_TYPE,
						      .stream_type = STREAM_TYPE,
						      .header_size = 32,
						      .deoptimization = 8,
						      .inlinings_index = 1 } };
	uint64_t meta_map[2] = { OBJECT(meta_map) };
	uint64_t stream_map[] = { OBJECT(meta_map), INTEGER(STREAM_TYPE) };
	uint64_t code_map[] = { OBJECT(meta_map), INTEGER(CODE_TYPE) };
	uint64_t shared_map[] = { OBJECT(meta_map), INTEGER(SHARED_TYPE) };
	uint64_t array_map[2] = { OBJECT(meta_map) };
	uint64_t shared[] = { OBJECT(shared_map) };
	uint64_t data[] = { OBJECT(array_map), INTEGER(1), OBJECT(shared) };
	uint64_t code[3] = { OBJECT(code_map), OBJECT(data) };
	uint64_t relocations[] = { OBJECT(array_map), INTEGER(STREAM_TYPE) };
	uint64_t stream[8] = { OBJECT(stream_map), OBJECT(code), OBJECT(relocations) };
	struct job_memory memory = { .peek = { .tgid = getpid(), .tid = getpid() } };
	struct v8_code found;

	assert_true(v8_code__find(&process, (uintptr_t)&stream[6], &found, &memory));
	assert_int_equal(found.start, (uintptr_t)&stream[4]);
	assert_int_equal(found.owner, OBJECT(shared));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_array_as_long_as_a_type_is_no_map),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libtrace/base/macros.h"
#include "libtrace/guard/gather.h"
#include "libtrace/tasks/go/goroutines.h"
#include "libtrace/tasks/go/references.h"
#include "tests/unit/go_workload.h"
#include "tests/unit/unit.h"

static void a_gather_reads_past_a_range_that_fails(void **state)
{
	static struct gather gather;
	size_t page = sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* Neighbours, one that runs into a hole, one in it, one beyond, and one that goes back. */
	const size_t starts[] = { page - 200, page - 100, page - 4, page + 64, 2 * page, 8 };

	for (size_t i = 0; i < 3 * page; i++)
		pages[i] = (char)(i % 251);
	mprotect(pages + page, page, PROT_NONE);
	gather__begin(&gather, getpid());
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		gather__add(&gather, (uintptr_t)pages + starts[i], 8);
	assert_int_equal(gather__read(&gather), 0);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		if (i == 2 || i == 3)
			assert_null(gather__bytes(&gather, i));
		else
			assert_memory_equal(gather__bytes(&gather, i), pages + starts[i], 8);
	}
	munmap(pages, 3 * page);
}

static void references_on_arm64(void **state)
{
	const uint32_t code[] = {
		0xb0000000, 0x91004000, /* adrp x0, +1 page; add x0, x0, #16 */
		0xf0fffffb, 0xf9400761, /* adrp x27, -1 page; ldr x1, [x27, #8] */
		0xb0000000, 0x91008021, /* adrp x0, +1 page; add x1, x1, #32 */
		0xb0000000, 0x91004000,
	};
	struct go_references found = {};

	go_references__add(&found, EM_AARCH64,
			   (struct cursor){ (const uint8_t *)code, sizeof(code), 0x50100, false });
	assert_int_equal(found.count, 2);
	assert_int_equal(found.addresses[0], 0x51010);
	assert_int_equal(found.addresses[1], 0x4f008);
}

static void references_on_x86(void **state)
{
	const uint8_t code[] = "\x48\x8d\x05\x10\0\0\0"		  /* lea 16(%rip),%rax */
			       "\x48\xb8\x48\x8b\x05\x01\0\0\0\0" /* only a constant */
			       "\x4c\x8b\x0d\xf0\xff\xff\xff";	  /* mov -16(%rip),%r9 */
	struct go_references found = {};

	go_references__add(&found, EM_X86_64,
			   (struct cursor){ code, sizeof(code) - 1, 1000, false });
	assert_int_equal(found.count, 2);
	assert_int_equal(found.addresses[0], 1000 + 7 + 16);
	assert_int_equal(found.addresses[1], 1000 + 24 - 16);
}

static void a_sample_of_goroutines_ends_at_its_deadline(void **state)
{
	size_t size;
	OWNED_MEM char *image = go_workload__load(&size);
	OWNED(elf_file) *elf = elf_file__from_memory(image, size);
	char release[GO_RELEASE_BYTES];
	const char *problem;
	struct task_tally tally;
	uint64_t first = 0, list[] = { (uintptr_t)&first, 1 };

	task_tally__init(&tally);
	go_layout__read_release(elf, release);

	OWNED(go_program) *program = go_program__new(elf, "a", release, &tally, false, &problem);
	OWNED(goroutines) *all =
		goroutines__new(program, (uintptr_t)list - program->layout.goroutines, true);

	assert_int_equal(goroutines__sample(all, getpid(), UINT64_MAX), 0);
	assert_int_equal(goroutines__sample(all, getpid(), 0), -E2BIG);
	task_tally__done(&tally);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gather_reads_past_a_range_that_fails),
		cmocka_unit_test(references_on_arm64),
		cmocka_unit_test(references_on_x86),
		cmocka_unit_test(a_sample_of_goroutines_ends_at_its_deadline),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <sys/mman.h>
#include <unistd.h>

#include "libtrace/kern/core_types.h"
#include "tests/unit/unit.h"

static const struct btf_type *struct_named(const struct btf *btf, const char *name)
{
	int id = btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT);

	return id > 0 ? btf__type_by_id(btf, id) : NULL;
}

/* Of all but the last `missing` bytes, from a file that is not mapped, as an older kernel's. */
static struct btf_index *index_of(const struct btf *btf, size_t missing)
{
	__u32 size;
	const void *data = btf__raw_data(btf, &size);
	int fd = memfd_create("btf", MFD_CLOEXEC);

	assert_int_equal(write(fd, data, size - missing), size - missing);
	return btf_index__new(byte_source__of_file(fd));
}

/* Enough names that some straddle the parts in which they are read. */
static void index_finds_each_type_by_name_and_kind(void **state)
{
	enum {
		COUNT = 6000
	};
	struct btf *kernel = btf__new_empty();
	char name[128];

	for (int i = 0; i < COUNT; i++) {
		snprintf(name, sizeof(name), "n%0100d", i);
		btf__add_enum(kernel, name, 4);
		btf__add_enum_value(kernel, name + 90, i);
		btf__add_typedef(kernel, name, 2 * i + 1);
	}

	OWNED(btf_index) *index = index_of(kernel, 0);

	for (int i = 0; i < COUNT; i++) {
		snprintf(name, sizeof(name), "n%0100d", i);
		assert_int_equal(btf_index__find(index, name, BTF_KIND_TYPEDEF), 2 * i + 2);
	}
	assert_int_equal(btf_index__find(index, name, BTF_KIND_STRUCT), 0);
	assert_int_equal(btf_index__next(index, name + 90, 0), 0);

	OWNED_MEM struct btf_type *last = btf_index__read(index, btf_index__next(index, name, 0));

	assert_int_equal(btf_enum(last)->val, COUNT - 1);
	assert_string_equal(btf__name_by_offset(btf_index__names(index), btf_enum(last)->name_off),
			    name + 90);
	assert_null(btf_index__read(index, 2 * COUNT + 1));
	assert_null(index_of(kernel, 1));
	btf__free(kernel);
}

static void keeps_named_types_and_what_they_contain(void **state)
{
	struct btf *kernel = btf__new_empty(), *object = btf__new_empty();
	int far = btf__add_struct(kernel, "far", 0);
	int pointer = btf__add_ptr(kernel, far);
	int number = btf__add_int(kernel, "int", 4, BTF_INT_SIGNED);
	int near = btf__add_struct(kernel, "near", 4);

	btf__add_field(kernel, "n", number, 0, 0);

	int array = btf__add_array(kernel, number, btf__add_const(kernel, near), 6);

	btf__add_struct(kernel, "task", 32);
	btf__add_field(kernel, "link", pointer, 0, 0);
	btf__add_field(kernel, "parts", array, 64, 0);
	btf__add_struct(object, "task___older", 0);

	OWNED(btf_index) *index = index_of(kernel, 0);
	struct btf *small = core_types__extract(index, object);
	const struct btf_type *task = struct_named(small, "task");

	assert_non_null(task);
	assert_null(struct_named(small, "far"));
	assert_true(btf_is_ptr(btf__type_by_id(small, btf_members(task)[0].type)));
	assert_int_equal(btf_member_bit_offset(task, 1), 64);
	assert_int_equal(btf__resolve_size(small, btf_members(task)[1].type), 24);
	assert_int_equal(btf__resolve_size(small, btf_members(struct_named(small, "near"))->type),
			 4);
	btf__free(small);
	btf__free(object);
	btf__free(kernel);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(index_finds_each_type_by_name_and_kind),
		cmocka_unit_test(keeps_named_types_and_what_they_contain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

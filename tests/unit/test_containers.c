#include <string.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/pool.h"
#include "libtrace/base/table.h"
#include "libtrace/base/vec.h"
#include "tests/unit/unit.h"

#define KEYS 2000

static void check_table(const struct table *table, const uint64_t expected[KEYS])
{
	size_t present = 0;

	for (uint32_t key = 0; key < KEYS; key++) {
		const uint64_t *value = table__find(table, &key);

		assert_int_equal(value ? *value : 0, expected[key]);
		present += expected[key] != 0;
	}
	assert_int_equal(table->count, present);
	TABLE_FOR_EACH(table, i)
		assert_ptr_equal(table__find(table, table__key(table, i)), table__value(table, i));
}

static void table_agrees_with_an_array(void **state)
{
	struct table table = TABLE_OF(uint32_t, uint64_t);
	uint64_t expected[KEYS] = {};
	unsigned int seed = 1;

	check_table(&table, expected);
	for (uint64_t step = 1; step <= 100000; step++) {
		uint32_t key = rand_r(&seed) % KEYS;
		bool added;

		if (rand_r(&seed) % 3 == 0) {
			assert_int_equal(table__remove(&table, &key), expected[key] != 0);
			expected[key] = 0;
		} else {
			uint64_t *value = table__insert(&table, &key, &added);

			assert_int_equal(added, expected[key] == 0);
			assert_int_equal(*value, expected[key]);
			*value = expected[key] = step;
		}
		if (step % 5000 == 0)
			check_table(&table, expected);
	}
	table__done(&table);
}

static void table_keeps_order_and_can_be_reused(void **state)
{
	struct table table = TABLE_OF(char[3], uint8_t);

	for (int round = 0; round < 2; round++) {
		assert_false(table__remove(&table, "zz"));
		table__insert(&table, "zz", NULL);
		table__insert(&table, "aa", NULL);
		table__insert(&table, "zz", NULL);
		assert_int_equal(table.count, 2);
		assert_string_equal(table__key(&table, 0), "zz");
		assert_string_equal(table__key(&table, 1), "aa");
		table__done(&table);
	}
}

static void pool_keeps_one_copy_at_one_address(void **state)
{
	struct pool pool = {};
	const char *first[KEYS];
	char text[64];

	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < KEYS; i++) {
			snprintf(text, sizeof(text), "%*d", i % 60, i);

			const char *copy = pool__string(&pool, text);

			if (round == 0)
				first[i] = copy;
			assert_ptr_equal(copy, first[i]);
			assert_string_equal(copy, text);
			assert_int_equal((uintptr_t)copy % 8, 0);
		}
	}
	pool__done(&pool);
}

static void pool_tells_blocks_apart_by_size(void **state)
{
	size_t size = 1 << 20;
	OWNED_MEM char *zeroes = mem__alloc(size, 1);
	struct pool pool = {};
	const void *big = pool__intern(&pool, zeroes, size);

	assert_memory_equal(big, zeroes, size);
	assert_ptr_not_equal(pool__intern(&pool, zeroes, 1), pool__intern(&pool, zeroes, 2));
	assert_ptr_equal(pool__intern(&pool, zeroes, 0), pool__string(&pool, ""));
	assert_ptr_equal(pool__intern(&pool, zeroes, size), big);
	pool__done(&pool);
}

static int compare_ints(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

static void vec_grows_and_sorts(void **state)
{
	OWNED_VEC VEC(int) numbers = {};
	int next = 0;

	VEC_SORT(&numbers, compare_ints);
	VEC_PUSH(&numbers, KEYS - 1);
	/* The pushed value is read from the vec that the push may move. */
	while (numbers.count < KEYS)
		VEC_PUSH(&numbers, numbers.items[numbers.count - 1] - 1);
	VEC_SORT(&numbers, compare_ints);
	VEC_FOR_EACH(&numbers, number)
		assert_int_equal(*number, next++);
	assert_int_equal(next, KEYS);
}

static void hash_depends_on_every_byte(void **state)
{
	unsigned char bytes[40] = {};

	for (size_t size = 1; size <= sizeof(bytes); size++) {
		uint64_t plain = hash__bytes(bytes, size);

		assert_int_not_equal(hash__bytes(bytes, size - 1), plain);
		for (size_t i = 0; i < size; i++) {
			bytes[i] = 0x80;
			assert_int_not_equal(hash__bytes(bytes, size), plain);
			bytes[i] = 0;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_agrees_with_an_array),
		cmocka_unit_test(table_keeps_order_and_can_be_reused),
		cmocka_unit_test(pool_keeps_one_copy_at_one_address),
		cmocka_unit_test(pool_tells_blocks_apart_by_size),
		cmocka_unit_test(vec_grows_and_sorts),
		cmocka_unit_test(hash_depends_on_every_byte),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

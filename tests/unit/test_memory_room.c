#include <string.h>

#include "libtrace/base/pool.h"
#include "libtrace/sys/memory_room.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define MIB (1LL << 20)
#define HOST                                                                                       \
	"mkdir -p proc/self 'cg 1/pod/app'; M=1048576\n"                                           \
	"printf 'MemTotal: 9999999 kB\\nMemAvailable:  1024000 kB\\n' >proc/meminfo\n"
#define V2                                                                                           \
	HOST "echo 0::/pod/app >proc/self/cgroup\n"                                                  \
	     "printf '1 0 0:1 / %%s/cg\\\\0401 rw - cgroup2 none rw\\n' $PWD >proc/self/mountinfo\n" \
	     "cd cg*/pod; echo max >app/memory.max\n"

static struct memory_limits limits;

static void expect_room(int64_t mib, const char *cgroup)
{
	memory_limits__find(&limits, scratch__path("proc"));

	struct memory_room room = memory_limits__room(&limits, INT64_MAX);

	assert_int_equal(room.bytes, mib * MIB);
	assert_int_equal(room.cgroup_length, cgroup ? strlen(scratch__path(cgroup)) : 0);
}

static void with_no_limit_it_is_the_hosts(void **state)
{
	scratch__shell(V2);
	expect_room(1000, NULL);
	assert_false(memory_limits__kill_as_group(&limits));
	scratch__shell("echo 'SwapFree: 9000000 kB' >>proc/meminfo");
	expect_room(1064, NULL);
}

static void the_tightest_ancestor_binds(void **state)
{
	scratch__shell(V2
		       "echo $((500 * M)) >app/memory.max; echo $((100 * M)) >app/memory.current\n"
		       "echo $((600 * M)) >memory.max; echo $((550 * M)) >memory.current\n"
		       "echo 1 >memory.oom.group");
	expect_room(50, "cg 1/pod");
	assert_true(memory_limits__kill_as_group(&limits));
	scratch__shell("echo %lld >'cg 1/pod/app/memory.high'", 120 * MIB);
	expect_room(20, "cg 1/pod/app");
}

static void only_cache_that_is_not_code_is_room(void **state)
{
	scratch__shell(V2 "echo $((600 * M)) | tee memory.max >memory.current\n"
			  "printf '%%s %%d\\n' file $((500 * M)) shmem $((400 * M)) "
			  "file_mapped $((30 * M)) file_dirty $((8 * M)) file_writeback $((2 * M)) "
			  "inactive_file $((60 * M)) active_file $((40 * M)) >memory.stat");
	expect_room(65, "cg 1/pod");
}

static void a_cgroup_full_of_dirty_pages_has_room(void **state)
{
	scratch__shell(V2 "echo $((600 * M)) | tee memory.max >memory.current\n"
			  "printf '%%s %%d\\n' file_dirty $((450 * M)) file_writeback $((50 * M)) "
			  "inactive_file $((500 * M)) >memory.stat");
	expect_room(250, "cg 1/pod");
}

static void a_v1_container_sees_its_own_branch(void **state)
{
	scratch__shell(
		HOST "printf '5:cpu:/x\\n4:blkio,memory:/k/c1\\n0::/\\n' >proc/self/cgroup\n"
		     "printf '1 0 0:1 %%s %%s rw - cgroup none rw,%%s\\n' /k/c1 / cpu "
		     "/k/c $PWD memory /k/c1 $PWD/cg blkio,memory >proc/self/mountinfo\n"
		     "mkdir cg; cd cg; echo 9223372036854771712 >memory.limit_in_bytes\n"
		     "echo $((90 * M)) >memory.usage_in_bytes\n"
		     "printf '%%s %%d\\n' inactive_file $M hierarchical_memory_limit $((200 * M)) "
		     "total_inactive_file $((5 * M)) >memory.stat");
	expect_room(115, "cg");
}

static void a_v1_parent_may_not_count_its_children(void **state)
{
	scratch__shell(HOST "echo 4:memory:/pod/app >proc/self/cgroup; mv cg* cg\n"
			    "echo 1 0 0:1 / $PWD/cg rw - cgroup none memory >proc/self/mountinfo\n"
			    "echo $M >cg/pod/memory.limit_in_bytes");
	expect_room(1, "cg/pod");
	scratch__shell("echo 0 >cg/pod/memory.use_hierarchy");
	expect_room(1000, NULL);
}

static void a_pool_numbers_its_copies(void **state)
{
	static size_t item[20000];
	struct pool pool = {};

	for (int round = 0; round < 2; round++) {
		for (item[0] = 0; item[0] < 500; item[0]++) {
			size_t size = sizeof(*item) + item[0] * 7919 % 99999;

			assert_int_equal(pool__find(&pool, item, size) != NULL, round);
			assert_int_equal(pool__index(pool__intern(&pool, item, size)), item[0]);
		}
	}
	assert_int_equal(pool.count, 500);
	pool__done(&pool);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch__enter, scratch__leave)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(with_no_limit_it_is_the_hosts),
		IN_SCRATCH(the_tightest_ancestor_binds),
		IN_SCRATCH(only_cache_that_is_not_code_is_room),
		IN_SCRATCH(a_cgroup_full_of_dirty_pages_has_room),
		IN_SCRATCH(a_v1_container_sees_its_own_branch),
		IN_SCRATCH(a_v1_parent_may_not_count_its_children),
		cmocka_unit_test(a_pool_numbers_its_copies),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

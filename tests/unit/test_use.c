/* usecheck's parsers, and its figures and flags for a made-up /proc and /sys. */
#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/process_usage.h"
#include "libtrace/use/assess.h"
#include "libtrace/use/checklist_format.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static double parsed(const char *text, enum counter_layout layout, const char *name,
		     unsigned int index)
{
	OWNED_FILE FILE *file = fmemopen((void *)text, strlen(text), "r");
	OWNED_COUNTERS struct counters counters = {};

	counters__parse(&counters, file, layout);
	return counters__value(&counters, name, index);
}

static void each_layout_is_read(void **state)
{
	const char *snmp = "Ip: A\nIp: 1\nTcp: MaxConn InErrs\nTcp: -1 7\n";

	assert_true(parsed("MemTotal:  42 kB\n", COUNTERS_NAMED, "MemTotal", 0) == 42);
	assert_true(parsed("Inter-| Receive\n eth0:123 4\n", COUNTERS_NAMED, "eth0", 0) == 123);
	assert_true(parsed("some avg10=1.50 total=9\n", COUNTERS_NAMED, "some", 0) == 9);
	assert_true(parsed("   8  0 sda 5 6\n", COUNTERS_DEVICE, "sda", 1) == 6);
	assert_true(parsed(snmp, COUNTERS_PAIRED, "TcpInErrs", 0) == 7);
	assert_true(isnan(parsed(snmp, COUNTERS_PAIRED, "TcpMaxConn", 0)));
	assert_true(isinf(parsed("max 100000\n", COUNTERS_BARE, "", 0)));
	assert_true(parsed("0x1f\n", COUNTERS_BARE, "", 0) == 31);
	assert_true(isnan(parsed("a 1\n", COUNTERS_NAMED, "a", 1)));
}

static void a_name_cannot_shift_a_process_figures(void **state)
{
	char text[] = "7 (a) 1 2\n) S 1 7 7 0 -1 0 9 0 4 0 300 200 0 0 20 0 1 0 55 4096 3";
	OWNED_FILE FILE *whole = fmemopen(text, strlen(text), "r");
	OWNED_FILE FILE *cut = fmemopen(text, 30, "r");
	struct process_usage usage;

	assert_true(process_usage__parse(whole, &usage));
	assert_string_equal(usage.comm, "a) 1 2\n");
	assert_true(usage.used[USAGE_CPU_SECONDS] == 5 && usage.used[USAGE_MAJOR_FAULTS] == 4);
	assert_int_equal(usage.start_ticks, 55);
	assert_false(process_usage__parse(cut, &usage));
}

static void only_the_kernels_own_errors_count(void **state)
{
	struct kernel_error error;

	assert_true(kernel_log__parse("3,12,5000,-;I/O error\n DEVICE=b8:0\n", &error));
	assert_string_equal(error.text, "I/O error");
	assert_int_equal(error.time_ns, 5000000);
	assert_false(kernel_log__parse("4,12,5000,-;a warning\n", &error));
	assert_false(kernel_log__parse("11,12,5000,-;a daemon's error\n", &error));
	assert_false(kernel_log__parse("3,12", &error));
}

/* Stands for a v1 hierarchy in which "leaf" was named. */
static void add_v1_lineage(struct cgroup_lineage *lineage)
{
	static const char *const names[] = { "top/leaf", "top/leaf/below", "top" };
	static const enum cgroup_relation relations[] = { CGROUP_SELF, CGROUP_BELOW, CGROUP_ABOVE };

	lineage->is_v1 = true;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		char *path = strdup(scratch__path(names[i]));

		VEC_PUSH(&lineage->relatives,
			 (struct cgroup_relative){ path, names[i], relations[i] });
	}
}

/* The text report for ten seconds in which a script changes the files. It must contain `wanted`. */
static void assert_report(const char *change, const char *wanted)
{
	struct evidence evidence = { .root = scratch__path("."),
				     .untraced = "needs root",
				     .cgroup = "leaf" };
	OWNED_CHECKLIST struct checklist list = {};
	OWNED_MEM char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	add_v1_lineage(&evidence.family.lineages[CONTROLLER_MEMORY]);
	scratch__shell("mkdir -p top/leaf/below; for d in top top/leaf top/leaf/below; do\n"
		       "echo 9223372036854771712 >$d/memory.limit_in_bytes\n"
		       "echo 0 >$d/memory.failcnt; echo 100 >$d/memory.usage_in_bytes; done");
	scratch__shell(
		"rm -rf proc/[0-9]*; mkdir -p proc/7 proc/8\n"
		"echo '7 (parent) S 1 7 7 0 -1 0 9 0 0 0 0 0 0 0 20 0 1 0 55 0 0' >proc/7/stat\n"
		"echo '8 (child) S 7 7 7 0 -1 0 9 0 0 0 9000 0 0 0 20 0 1 0 56 0 0' >proc/8/stat");
	scratch__shell(
		"mkdir -p proc/pressure; echo some total=0 >proc/pressure/cpu\n"
		"mkdir -p proc/net sys/block/sda/mq/0 sys/block/sda/queue sys/class/net/eth0\n"
		"echo 9 >sys/block/sda/size; echo 9 >sys/block/sda/mq/0/nr_tags\n"
		"echo 64 >sys/block/sda/queue/nr_requests\n"
		"echo 8 >sys/class/net/eth0/speed\n"
		"printf 'cpu 0 0 0 0\\ncpu0 0 0 0 0\\ncpu1 0 0 0 0\\n' >proc/stat\n"
		"printf 'allocstall_dma 1\\nallocstall_normal 1\\npswpin 1\\npswpout 1\\n' >proc/vmstat\n"
		"echo '8 0 sda 5 0 0 0 0 0 0 0 2 0 0 0 0 0 0 0 0' >proc/diskstats\n"
		"echo 'eth0: 9 0 0 0 0 0 0 0 0 0 0 0 0' >proc/net/dev");
	sample__take(&evidence.before, &evidence);
	scratch__shell("echo '8 0 sda 5 0 0 0 0 0 0 0 0 0 0' >proc/diskstats; %s", change);
	evidence__count_waiting_threads(&evidence);
	sample__take(&evidence.after, &evidence);
	evidence.after.time_ns = evidence.before.time_ns + 10 * NSEC_PER_SEC;
	assess__all(&evidence, &list);
	checklist__print_text(&list, out);
	fclose(out);
	evidence__done(&evidence);
	if (!strstr(text, wanted))
		fail_msg("no '%s' in:\n%s", wanted, text);
}

static void utilization_is_never_flagged(void **state)
{
	const char *busy =
		"printf 'cpu 900 0 100 1000\\ncpu0 900 0 100 0\\ncpu1 0 0 0 1000\\n' >proc/stat\n"
		"echo '8 0 sda 900005 0 0 90000 0 0 0 0 2 10000 90000' >proc/diskstats\n"
		"echo 'eth0: 9000009 0 0 0 0 0 0 0 0 0 0 0 0' >proc/net/dev";

	assert_report(busy, "busy 50.0%, kernel 5.0%, cpus 2, busiest 100.0%, idlest 0.0%");
	assert_report(busy, "outstanding 9, queued 8, mean latency 100 µs");
	assert_report(busy, "busy 90.0%, received 879 KiB/s");
	assert_report(busy, "No errors or queueing");
	assert_report("sed -i 's/pswpin 1/pswpin 9/' proc/vmstat", "No errors or queueing");
}

static void queueing_and_errors_are_flagged(void **state)
{
	assert_report("sed -i 's/ 1/ 3/' proc/vmstat",
		      "! memory: reclaim stalls 4, swap ins 2. Next");
	assert_report("echo '8 0 sda 1005 0 0 20000 0 0 0 0 2 10000 20000' >proc/diskstats",
		      "! disk sda: queued 1. Next: biolatency -DQ -d sda 5 1");
	assert_report("echo '8 0 sda 5 0 0 0 0 0 0 0 2 0 0' >proc/diskstats",
		      "! disk sda: outstanding 2. Next: tstates");
	assert_report("echo 'eth0: 9 0 3 0 0 0 0 0 0 0 0 1 0' >proc/net/dev",
		      "! net eth0: drops 1, errors 3. Next: ip -s -s link show dev eth0");
}

#define ONE_SLOW_REQUEST_AT_A_TIME                                                                 \
	"echo '8 0 sda 1005 0 0 10000 0 0 0 0 1 10000 10000' >proc/diskstats\n"
#define ROOM_FOR_ONE "echo 1 >sys/block/sda/queue/nr_requests\n"

static void a_slow_disk_is_flagged_only_if_work_queues(void **state)
{
	assert_report(ONE_SLOW_REQUEST_AT_A_TIME, "outstanding 1, queued 0, mean latency 10");
	assert_report(ONE_SLOW_REQUEST_AT_A_TIME "echo procs_blocked 4 >>proc/stat",
		      "No errors or queueing");
	assert_report(ONE_SLOW_REQUEST_AT_A_TIME ROOM_FOR_ONE "echo procs_blocked 1 >>proc/stat",
		      "No errors or queueing");
	assert_report(ONE_SLOW_REQUEST_AT_A_TIME ROOM_FOR_ONE "echo procs_blocked 4 >>proc/stat",
		      "! disk sda: queued 3. Next: biolatency");
}

static void a_queue_on_one_cpu_is_flagged_untraced(void **state)
{
	assert_report(
		"echo procs_running 3 >>proc/stat; echo some total=9000000 >proc/pressure/cpu",
		"! cpu: threads waiting 0.9. Next");
}

static void one_writers_flushes_are_no_queue(void **state)
{
	assert_report(
		"echo '8 0 sda 5 0 0 0 1000 0 0 10000 1 10000 20000 0 0 0 0 1000 10000' >proc/diskstats\n",
		"outstanding 1, queued 0");
}

static void received_drops_alone_are_not_flagged_untraced(void **state)
{
	assert_report("echo 'eth0: 99 0 0 1 0 0 0 0 0 0 0 0 0' >proc/net/dev",
		      "No errors or queueing");
}

static void the_binding_memory_limit_is_shown(void **state)
{
	assert_report(":", "current 100 B, limit none");
	assert_report("echo 800 >top/memory.limit_in_bytes; echo 720 >top/memory.usage_in_bytes\n"
		      "echo 500 >top/leaf/memory.limit_in_bytes",
		      "current 100 B, limit 800 B, used 90.0%");
	assert_report("echo 200 >top/leaf/below/memory.limit_in_bytes",
		      "current 100 B, limit none");
	assert_report("cd top/leaf/below; echo 200 >memory.limit_in_bytes; echo 4 >memory.failcnt",
		      "/top/leaf/below\n              S   ! reclaim stalls 4");
}

/* The growth after a look at each size in turn, a second apart. */
static struct memory_growth growth_through(const int *mebibytes, size_t count)
{
	struct cgroup_relative own = { (char *)scratch__path("."), "", CGROUP_SELF };
	struct cgroup_lineage lineage = { .relatives = { &own, 1, 1 } };
	struct memory_trends trends = {};

	for (size_t i = 0; i < count; i++) {
		OWNED_MEM char *path = mem__printf("%s/memory.stat", own.path);
		FILE *stat = fopen(path, "we");

		fprintf(stat, "active_anon 0\ninactive_anon %d\nunevictable 0\nfile %zu\n",
			mebibytes[i] << 20, i << 30);
		fclose(stat);
		memory_trends__look(&trends, &lineage, NULL, (i + 1) * NSEC_PER_SEC);
	}

	struct memory_growth growth = memory_trends__growth(&trends, &own);

	VEC_DONE(&trends.all);
	return growth;
}
#define GROWTH_THROUGH(...)                                                                        \
	growth_through((int[]){ __VA_ARGS__ }, ARRAY_SIZE(((int[]){ __VA_ARGS__ })))

static void only_lasting_growth_is_steady(void **state)
{
	int long_run[10 * TREND_POINTS];

	assert_true(GROWTH_THROUGH(10, 15, 20, 25).is_steady);
	assert_true(GROWTH_THROUGH(10, 15, 20, 25).per_second == 5 << 20);
	assert_false(GROWTH_THROUGH(10, 10, 90, 90).is_steady);
	assert_false(GROWTH_THROUGH(10, 50, 20, 60).is_steady);
	assert_false(GROWTH_THROUGH(10, 90).is_steady);
	assert_true(GROWTH_THROUGH(25, 20, 15, 10).per_second == 0);
	for (int i = 0; i < (int)ARRAY_SIZE(long_run); i++)
		long_run[i] = i;
	assert_true(growth_through(long_run, ARRAY_SIZE(long_run)).is_steady);
	for (int i = 0; i < (int)ARRAY_SIZE(long_run) / 2; i++)
		long_run[i] = ARRAY_SIZE(long_run) / 2;
	assert_false(growth_through(long_run, ARRAY_SIZE(long_run)).is_steady);
}

/* Whether growth of 5 MiB a second, from 10 to 25, is flagged after a script has set the limits. */
static bool is_filling(const char *limits)
{
	struct evidence evidence = { .root = "/absent",
				     .untraced = "needs root",
				     .cgroup = "leaf" };
	OWNED_CHECKLIST struct checklist list = {};
	bool is_flagged = false;

	add_v1_lineage(&evidence.family.lineages[CONTROLLER_MEMORY]);
	scratch__shell("rm -rf top; mkdir -p top/leaf/below; %s", limits);
	sample__take(&evidence.before, &evidence);
	for (int i = 0; i < 4; i++) {
		scratch__shell("printf 'total_%%s 0\\n' active_anon unevictable >top/memory.stat\n"
			       "echo total_inactive_anon %d >>top/memory.stat\n"
			       "cp top/memory.stat top/leaf",
			       (10 + 5 * i) << 20);
		evidence__follow_limits(&evidence, (uint64_t)(i + 1) * NSEC_PER_SEC);
	}
	sample__take(&evidence.after, &evidence);
	assess__all(&evidence, &list);
	VEC_FOR_EACH(&list.resources, resource)
		is_flagged |= resource__is_flagged(resource);
	evidence__done(&evidence);
	return is_flagged;
}

static void growth_is_flagged_only_toward_a_near_limit(void **state)
{
	assert_true(is_filling("echo $((4 << 30)) >top/memory.limit_in_bytes"));
	assert_false(is_filling("echo $((5 << 30)) >top/memory.limit_in_bytes"));
	assert_false(is_filling(":")); /* the root of v2 has no file for a limit */
}

/* Of ten seconds under 40 writes a second, in which so many are asked for in each. */
static double seconds_at_limit(const int writes[static 10])
{
	struct cgroup_relative own = { (char *)scratch__path("."), "", CGROUP_SELF };
	struct cgroup_lineage lineage = { .relatives = { &own, 1, 1 } };
	struct disk_limits limits = {};
	OWNED_MEM char *path = mem__strdup(own.path);

	own.path = path;
	scratch__shell("echo '8:16 rbps=max wbps=max riops=max wiops=40' >io.max; : >io.stat");
	disk_limits__look(&limits, &lineage, NSEC_PER_SEC);
	for (int i = 0, total = 0; i < 10; i++) {
		total += writes[i];
		scratch__shell("printf '8:1 wios=%d\\n8:16 rbytes=0 wios=%d dios=7\\n' >io.stat",
			       i * 999, total);
		disk_limits__look(&limits, &lineage, (uint64_t)(i + 2) * NSEC_PER_SEC);
	}
	assert_int_equal(limits.all.count, 1);

	double seconds = limits.all.items[0].rates[WRITE_REQUESTS].seconds_at_limit;

	VEC_DONE(&limits.all);
	return seconds;
}

static void a_burst_reaches_a_disk_limit_for_as_long_as_it_drains(void **state)
{
	assert_true(seconds_at_limit((int[10]){ 30, 30, 30, 30, 30, 30, 30, 30, 30, 30 }) == 0);
	assert_true(seconds_at_limit((int[10]){ 0, 40, 38, 42, 5 }) == 3);
	assert_true(seconds_at_limit((int[10]){ 0, 200 }) == 5);
}

static void a_parent_gets_only_what_its_child_used_in_the_window(void **state)
{
	assert_report(
		"printf 'cpu 9 0 0 0\\ncpu0 9 0 0 0\\n' >proc/stat; rm -r proc/8\n"
		"echo '7 (parent) S 1 7 7 0 -1 0 9 9 0 0 0 0 9500 0 20 0 1 0 55 0 0' >proc/7/stat",
		"cpu: parent (7) with ended children 50.0%");
}

static void what_is_missing_is_unknown(void **state)
{
	assert_report(":", "stalled unknown (PSI is off)");
	assert_report(":", "p99 wait unknown (needs root)");
	assert_report("echo 'eth0: 1 0 0 0 0 0 0 0 0 0 0 0 0' >proc/net/dev",
		      "received unknown (no counter, or it was reset)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_layout_is_read),
		cmocka_unit_test(a_name_cannot_shift_a_process_figures),
		cmocka_unit_test(only_the_kernels_own_errors_count),
		cmocka_unit_test(utilization_is_never_flagged),
		cmocka_unit_test(queueing_and_errors_are_flagged),
		cmocka_unit_test(a_slow_disk_is_flagged_only_if_work_queues),
		cmocka_unit_test(a_queue_on_one_cpu_is_flagged_untraced),
		cmocka_unit_test(one_writers_flushes_are_no_queue),
		cmocka_unit_test(received_drops_alone_are_not_flagged_untraced),
		cmocka_unit_test(the_binding_memory_limit_is_shown),
		cmocka_unit_test(only_lasting_growth_is_steady),
		cmocka_unit_test(growth_is_flagged_only_toward_a_near_limit),
		cmocka_unit_test(a_burst_reaches_a_disk_limit_for_as_long_as_it_drains),
		cmocka_unit_test(a_parent_gets_only_what_its_child_used_in_the_window),
		cmocka_unit_test(what_is_missing_is_unknown),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}

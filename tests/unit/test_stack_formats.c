#include <string.h>
#include <zlib.h>

#include "bpf/abi/stacks/time_tag.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/vec.h"
#include "libtrace/profile/stack_output.h"
#include "tests/unit/unit.h"

#define MAX_OUTPUT_BYTES (1 << 20)

static const struct frame_module kernel = { "kernel", "kernel", NULL };
static const struct frame_module app = { "app", "/bin/app", "ab12" };

#define USER_FRAME(name_, address_, offset_)                                                       \
	{                                                                                          \
		.name = (name_), .module = &app, .address = (address_), .file_offset = (address_), \
		.offset = (offset_)                                                                \
	}
#define KERNEL_FRAME(name_, address_, offset_)                                                     \
	{                                                                                          \
		.name = (name_), .module = &kernel, .kind = FRAME_KERNEL, .address = (address_),   \
		.offset = (offset_)                                                                \
	}

static const struct frame main_frame = USER_FRAME("main", 0x1010, 0x10);
static const struct frame main_later = USER_FRAME("main", 0x1020, 0x20);
static const struct frame read_frame = USER_FRAME("read", 0x2004, 0x4);
static const struct frame write_frame = USER_FRAME("write", 0x3008, 0x8);
static const struct frame ksys_read = KERNEL_FRAME("ksys_read", 0xffffffff81000105, 0x5);
static const struct frame schedule = KERNEL_FRAME("schedule", 0xffffffff81000206, 0x6);
static const struct frame pipe_write = KERNEL_FRAME("pipe_write", 0xffffffff81000307, 0x7);
static const struct frame wake_up = KERNEL_FRAME("try_to_wake_up", 0xffffffff81000408, 0x8);

static VEC(struct stack *) stacks;

static struct stack *new_stack(const struct frame *const *frames, uint32_t count)
{
	struct stack *stack = mem__alloc(1, sizeof(*stack) + count * sizeof(void *));

	stack->count = count;
	memcpy(stack->frames, frames, count * sizeof(void *));
	VEC_PUSH(&stacks, stack);
	return stack;
}

/* Leaf first. */
#define STACK(...)                                                                                 \
	new_stack((const struct frame *[]){ __VA_ARGS__ },                                         \
		  sizeof((const struct frame *[]){ __VA_ARGS__ }) / sizeof(void *))

static int free_stacks(void **state)
{
	VEC_FOR_EACH(&stacks, stack)
		free(*stack);
	VEC_DONE(&stacks);
	return 0;
}

struct record {
	struct task_stacks task, waker, second_waker;
	uint64_t weight, tag;
	struct labels labels;
};

static struct record pipe_wait(uint64_t weight)
{
	return (struct record){
		.task = { "app", 40, 42, STACK(&schedule, &ksys_read),
			  STACK(&read_frame, &main_frame) },
		.waker = { "feeder", 50, 53, STACK(&wake_up, &pipe_write),
			   STACK(&write_frame, &main_frame) },
		.weight = weight,
	};
}

struct example {
	enum stack_layout layout;
	enum stack_unit unit;
	const struct record *records;
	size_t count;
	struct stack_style style;
	enum stack_tag_use tag_use;
};

#define EXAMPLE(layout_, unit_, records_, count_)                                                  \
	{                                                                                          \
		.layout = (layout_), .unit = (unit_), .records = (records_), .count = (count_)     \
	}

static char *print(const struct example *example, enum format format, size_t *ret_size)
{
	struct task_stacks tasks[8][3];
	struct sample samples[ARRAY_SIZE(tasks)];

	assert_in_range(example->count, 0, ARRAY_SIZE(samples));
	for (size_t i = 0; i < example->count; i++) {
		const struct record *record = &example->records[i];
		size_t hops = 1 + !!record->waker.comm + !!record->second_waker.comm;

		tasks[i][0] = record->task;
		tasks[i][1] = record->waker;
		tasks[i][2] = record->second_waker;
		samples[i] = (struct sample){ &record->labels, record->weight, record->tag, hops,
					      tasks[i] };
	}

	struct stack_profile profile = {
		.layout = example->layout,
		.unit = example->unit,
		.samples = samples,
		.count = example->count,
		.tool = "tool",
		.host = "host",
		.start_ns = 1000000000,
		.end_ns = 3000000000,
		.period_ns = 10000000,
		.command_line = "tool -- 'a<b'",
		.lost = 1,
		.tag_use = example->tag_use,
		.event = example->tag_use == STACK_TAG_EVENT ? "cycles" : NULL,
		.divisor_event = "instructions",
	};
	struct stack_output report = { .profile = &profile, .style = &example->style };
	const struct writer *writer = stack_writers;
	OWNED(output) *output = NULL;
	char path[] = "/tmp/stack_formats.XXXXXX";
	char *text = mem__alloc(MAX_OUTPUT_BYTES + 1, 1);

	close(mkstemp(path));
	while (writer->format != format)
		writer++;
	assert_int_equal(output__open(path, writer, 0, &output), 0);
	assert_int_equal(output__write(output, &report), 0);
	assert_int_equal(output__commit(output), 0);

	OWNED_FILE FILE *file = fopen(path, "re");

	unlink(path);
	assert_non_null(file);
	*ret_size = fread(text, 1, MAX_OUTPUT_BYTES, file);
	return text;
}

static void assert_prints(const struct example *example, enum format format, const char *expected)
{
	size_t size;
	OWNED_MEM char *text = print(example, format, &size);

	assert_string_equal(text, expected);
}

static void assert_holds(const struct example *example, enum format format, const char *part)
{
	size_t size;
	OWNED_MEM char *text = print(example, format, &size);

	if (!strstr(text, part))
		fail_msg("missing: %s", part);
}

/* Decompresses it if need be, since zlib's output may change from one release to the next. */
static size_t read_whole(gzFile file, char *buffer, size_t size)
{
	size_t length;

	assert_non_null(file);
	length = gzfread(buffer, 1, size, file);
	assert_int_equal(gzclose(file), Z_OK);
	assert_in_range(length, 1, size - 1);
	return length;
}

/* tests/cli/test_pprof.py has Go's pprof read these files. */
static void assert_stored(const struct example *example, enum format format, const char *name)
{
	OWNED_MEM char *path = mem__printf("tests/samples/stacks/%s", name);
	OWNED_FILE FILE *scratch = tmpfile();
	char stored[4096], written[4096];
	size_t size;
	OWNED_MEM char *data = print(example, format, &size);

	fwrite(data, 1, size, scratch);
	rewind(scratch);
	size = read_whole(gzdopen(dup(fileno(scratch)), "r"), written, sizeof(written));
	assert_int_equal(read_whole(gzopen(path, "r"), stored, sizeof(stored)), size);
	assert_memory_equal(written, stored, size);
}

static void samples_layout(void **state)
{
	struct record record = pipe_wait(17);
	struct example example = EXAMPLE(STACK_LAYOUT_SAMPLES, STACK_UNIT_SAMPLES, &record, 1);

	assert_prints(&example, FORMAT_FOLDED, "app;main;read;ksys_read;schedule 17\n");
	assert_prints(&example, FORMAT_TEXT,
		      "\n"
		      "    schedule+0x6 [kernel]\n"
		      "    ksys_read+0x5 [kernel]\n"
		      "    read+0x4 [app]\n"
		      "    main+0x10 [app]\n"
		      "    -                app (40)\n"
		      "        17\n\n");

	example.style =
		(struct stack_style){ .delimited = true, .annotations = true, .addresses = true };
	assert_prints(&example, FORMAT_FOLDED, "app;main;read;-;ksys_read_[k];schedule_[k] 17\n");
	assert_prints(&example, FORMAT_TEXT,
		      "\n"
		      "    0xffffffff81000206 schedule+0x6 [kernel]\n"
		      "    0xffffffff81000105 ksys_read+0x5 [kernel]\n"
		      "    --\n"
		      "    0x0000000000002004 read+0x4 [app]\n"
		      "    0x0000000000001010 main+0x10 [app]\n"
		      "    -                app (40)\n"
		      "        17\n\n");

	record.task.kernel = NULL;
	assert_prints(&example, FORMAT_FOLDED, "app;main;read 17\n");
}

static void waits_layout(void **state)
{
	struct record record = pipe_wait(5120000);
	struct example example = EXAMPLE(STACK_LAYOUT_WAITS, STACK_UNIT_NS, &record, 1);

	assert_prints(&example, FORMAT_FOLDED, "app;main;read;ksys_read;schedule 5120\n");
	assert_prints(&example, FORMAT_TEXT,
		      "\n    schedule\n    ksys_read\n    read\n    main\n"
		      "    -                app (42)\n        5120\n\n");

	example.style = (struct stack_style){ .offsets = true, .delimited = true };
	assert_prints(&example, FORMAT_TEXT,
		      "\n    schedule+0x6\n    ksys_read+0x5\n    --\n    read+0x4\n    main+0x10\n"
		      "    -                app (42)\n        5120\n\n");
}

static void waker_layout(void **state)
{
	struct record record = pipe_wait(5120000);
	struct example example = EXAMPLE(STACK_LAYOUT_WAKER, STACK_UNIT_NS, &record, 1);

	assert_prints(&example, FORMAT_FOLDED,
		      "feeder;main;write;pipe_write;try_to_wake_up;app 5120\n");
	record.waker.user = NULL;
	assert_prints(&example, FORMAT_TEXT,
		      "\n"
		      "    target:          app\n"
		      "    ffffffff81000408 try_to_wake_up+0x8\n"
		      "    ffffffff81000307 pipe_write+0x7\n"
		      "    waker:           feeder\n"
		      "        5120\n\n");
}

static void chain_layout(void **state)
{
	struct record record = pipe_wait(5120000);
	struct example example = EXAMPLE(STACK_LAYOUT_CHAIN, STACK_UNIT_NS, &record, 1);

	example.style.delimited = true;
	assert_prints(&example, FORMAT_FOLDED,
		      "app;main;read;-;ksys_read;schedule;--;"
		      "try_to_wake_up;pipe_write;-;write;main;feeder 5120\n");
	assert_prints(&example, FORMAT_TEXT,
		      "\n"
		      "    waker:           feeder 53\n"
		      "    main\n    write\n    -\n    pipe_write\n    try_to_wake_up\n"
		      "    --               --\n"
		      "    schedule\n    ksys_read\n    -\n    read\n    main\n"
		      "    target:          app 42\n"
		      "        5120\n\n");

	record.waker = (struct task_stacks){ .comm = "[preempted]" };
	assert_prints(&example, FORMAT_FOLDED,
		      "app;main;read;-;ksys_read;schedule;--;[preempted] 5120\n");
}

static void events_layout(void **state)
{
	struct record records[] = { pipe_wait(3), pipe_wait(4) };
	struct example example = EXAMPLE(STACK_LAYOUT_EVENTS, STACK_UNIT_EVENTS, records, 2);

	records[1].task.comm = "other";
	records[1].task.tgid = 60;
	assert_prints(&example, FORMAT_FOLDED, ";main;read;ksys_read;schedule 7\n");
	assert_prints(&example, FORMAT_TEXT,
		      "\n  schedule\n  ksys_read\n  read\n  main\n    7\n\n");

	example.count = 1;
	example.style = (struct stack_style){
		.per_process = true, .delimited = true, .addresses = true, .offsets = true
	};
	records[0].task.kernel = NULL;
	assert_prints(&example, FORMAT_FOLDED, "app;main;read;- 3\n");
	assert_prints(&example, FORMAT_TEXT,
		      "\n    --\n"
		      "  2004             read+0x4\n"
		      "  1010             main+0x10\n"
		      "    app [40]\n    3\n\n");
}

static void lost_weight_shows_in_every_layout(void **state)
{
	struct record record = { .task.comm = "[lost]", .weight = 9 };
	struct example example = { .records = &record, .count = 1, .style.delimited = true };

	for (example.layout = 0; example.layout <= STACK_LAYOUT_EVENTS; example.layout++)
		assert_prints(&example, FORMAT_FOLDED, "[lost] 9\n");
}

static void equal_lines_merge_and_ascend(void **state)
{
	struct record records[] = {
		{ .task = { "app", 1, 1, NULL, STACK(&main_frame) }, .weight = 5 },
		{ .task = { "zed", 1, 1, NULL, STACK(&main_frame) }, .weight = 6 },
		{ .task = { "app", 2, 2, NULL, STACK(&main_later) }, .weight = 3, .tag = 1 },
		{ .task = { "bee", 1, 1, NULL, STACK(&main_frame) }, .weight = 6 },
		{ .task = { "nil", 1, 1, NULL, STACK(&main_frame) }, .weight = 0 },
	};
	struct example example = { .records = records, .count = ARRAY_SIZE(records) };

	assert_prints(&example, FORMAT_FOLDED, "bee;main 6\nzed;main 6\napp;main 8\n");
	example.count = 0;
	assert_prints(&example, FORMAT_FOLDED, "");
}

static void time_is_rounded_after_merging(void **state)
{
	struct record records[] = {
		{ .task.comm = "a", .weight = 1400 }, { .task.comm = "a", .weight = 1400 },
		{ .task.comm = "b", .weight = 1 },    { .task.comm = "c", .weight = 7499 },
		{ .task.comm = "d", .weight = 7500 },
	};
	struct example example = EXAMPLE(STACK_LAYOUT_WAITS, STACK_UNIT_NS, records, 5);

	assert_prints(&example, FORMAT_FOLDED, "b 1\na 3\nc 7\nd 8\n");
}

static void truncation_sits_next_to_the_thread(void **state)
{
	struct stack *cut = STACK(&read_frame);
	struct record record = {
		.task = { "app", 1, 1, NULL, cut },
		.waker = { "feeder", 2, 2, STACK(&wake_up), cut },
		.weight = 1,
	};
	struct example example = EXAMPLE(STACK_LAYOUT_CHAIN, STACK_UNIT_SAMPLES, &record, 1);

	cut->truncated = true;
	assert_prints(&example, FORMAT_FOLDED,
		      "app;[truncated];read;--;try_to_wake_up;read;[truncated];feeder 1\n");
	example.layout = STACK_LAYOUT_SAMPLES;
	assert_prints(&example, FORMAT_TEXT,
		      "\n    read+0x4 [app]\n    [truncated]\n"
		      "    -                app (1)\n        1\n\n");
}

static void hostile_names_stay_one_field(void **state)
{
	static const struct frame java = { .name = "Ljava/Map;::get\n\x1b[2J\xff\xc2\x9b é" };
	struct record records[] = {
		{ .task = { "a;b\r", 1, 1, NULL, STACK(&java) }, .weight = 1 },
		{ .task = { "worker 1", 1, 1, NULL, NULL }, .weight = 2 },
		{ .task = { "pool 2 v 1.5", 1, 1, NULL, NULL }, .weight = 3 },
		{ .task = { "worker 1a", 1, 1, NULL, NULL }, .weight = 4 },
		{ .task = { "", 1, 1, NULL, NULL }, .weight = 5 },
		{ .task = { "worker_1", 1, 1, NULL, NULL }, .weight = 4 },
	};
	struct example example = EXAMPLE(STACK_LAYOUT_WAITS, STACK_UNIT_SAMPLES, records, 6);

	assert_prints(&example, FORMAT_FOLDED,
		      "a:b?;Ljava/Map:::get??[2J??? é 1\n"
		      "pool 2 v_1.5 3\nworker 1a 4\n[unnamed] 5\nworker_1 6\n");
	example.count = 1;
	assert_prints(&example, FORMAT_TEXT,
		      "\n    Ljava/Map;::get??[2J??? é\n"
		      "    -                a;b? (1)\n        1\n\n");
}

static void kinds_of_frame(void **state)
{
	static const struct frame jit = { .name = "Map.get", .kind = FRAME_JIT, .offset = 2 };
	static const struct frame unknown = { .name = "[unknown]", .unnamed = true };
	static const struct frame inlined = { .name = "hash", .kind = FRAME_JIT, .inlined = true };
	static const struct frame python = {
		.name = "run", .kind = FRAME_INTERPRETED, .file = "job.py", .line = 7
	};
	struct record record = {
		.task = { "app", 1, 1, NULL, STACK(&inlined, &jit, &python, &unknown) },
		.weight = 1,
	};
	struct example example = { .records = &record, .count = 1, .style.annotations = true };

	assert_prints(&example, FORMAT_FOLDED,
		      "app;[unknown];run (job.py:7);Map.get_[j];hash_[i] 1\n");
	assert_prints(&example, FORMAT_TEXT,
		      "\n    hash+0x0\n    Map.get+0x2\n    run (job.py:7)\n    [unknown]\n"
		      "    -                app (1)\n        1\n\n");
}

static void json_lines(void **state)
{
	static const struct frame hostile = { .name = "</script>\x1b\xff", .kind = FRAME_JIT };
	struct stack *cut = STACK(&hostile);
	struct record records[] = {
		{ .task = { "a;b", 1, 2, STACK(&schedule), STACK(&main_frame) },
		  .waker = { "w", 3, 4, NULL, cut },
		  .weight = 1400 },
		{ .task = { "a;b", 1, 2, STACK(&schedule), STACK(&main_later) },
		  .waker = { "w", 3, 4, NULL, cut },
		  .weight = 1 },
	};
	struct example example = EXAMPLE(STACK_LAYOUT_CHAIN, STACK_UNIT_NS, records, 2);

	cut->truncated = true;
	assert_prints(&example, FORMAT_JSON,
		      "{\"schema\":1,\"tool\":\"tool\",\"host\":\"host\","
		      "\"start\":\"1970-01-01T00:00:01.000000Z\","
		      "\"end\":\"1970-01-01T00:00:03.000000Z\",\"unit\":\"ns\",\"value\":1401,"
		      "\"comm\":\"a;b\",\"pid\":1,\"tid\":2,\"stack\":["
		      "{\"name\":\"main\",\"kind\":\"native\",\"module\":\"app\"},"
		      "{\"name\":\"schedule\",\"kind\":\"kernel\",\"module\":\"kernel\"}],"
		      "\"waker\":{\"comm\":\"w\",\"pid\":3,\"tid\":4,\"stack\":["
		      "{\"name\":\"[truncated]\",\"kind\":\"marker\"},"
		      "{\"name\":\"\\u003c/script\\u003e\\u001b\\ufffd\",\"kind\":\"jit\"}]}}\n");

	example.style = (struct stack_style){ .offsets = true, .addresses = true };
	assert_holds(&example, FORMAT_JSON, "\"value\":1400,");
	assert_holds(&example, FORMAT_JSON, "\"offset\":32,\"address\":\"0x1020\"}");
}

static void stored_samples(void **state)
{
	static const struct frame hostile = { .name = "</script><img onerror=x>]]>\x1b[2J\xff" };
	static const struct frame method = { .name = "Map<int>::get(Key const&)",
					     .module = &app,
					     .kind = FRAME_CXX };
	static const struct frame inlined = { .name = "hash", .module = &app, .inlined = true };
	struct stack *cut = STACK(&hostile);
	struct record records[] = {
		pipe_wait(50),
		{ .task = { "app", 40, 41, NULL, STACK(&inlined, &method, &main_frame) },
		  .weight = 30 },
		{ .task = { "app", 40, 41, NULL, STACK(&method, &method, &main_later) },
		  .weight = 12 },
		{ .task = { "job", 70, 70, NULL, cut }, .weight = 7 },
		{ .task.comm = "[lost]", .weight = 1 },
	};
	struct example example = EXAMPLE(STACK_LAYOUT_SAMPLES, STACK_UNIT_SAMPLES, records, 5);

	cut->truncated = true;
	assert_stored(&example, FORMAT_FOLDED, "cpu.folded");
	assert_stored(&example, FORMAT_PPROF, "cpu.pb.gz");

	example = (struct example)EXAMPLE(STACK_LAYOUT_CHAIN, STACK_UNIT_NS, records, 2);
	records[0].weight = 5120000;
	records[1].weight = 300000;
	records[1].waker.comm = "[preempted]";
	assert_stored(&example, FORMAT_FOLDED, "chain.folded");
	assert_stored(&example, FORMAT_PPROF, "chain.pb.gz");
}

static void picture_heading_and_units(void **state)
{
	struct record records[] = { pipe_wait(3), { .task.comm = "[lost]", .weight = 1 } };
	struct example example = EXAMPLE(STACK_LAYOUT_SAMPLES, STACK_UNIT_SAMPLES, records, 2);

	assert_holds(&example, FORMAT_SVG, ">host: host<");
	assert_holds(&example, FORMAT_SVG, ">command: tool -- 'a&lt;b'<");
	assert_holds(&example, FORMAT_SVG, ">time: 1970-01-01 00:00:01 UTC, for 2 s<");
	assert_holds(&example, FORMAT_SVG, ">lost: 25.00%<");
	assert_holds(&example, FORMAT_SVG, "<title>schedule (3 samples, 75.00%)</title>");

	example = (struct example)EXAMPLE(STACK_LAYOUT_CHAIN, STACK_UNIT_NS, records, 1);
	records[0].weight = 5120000;
	assert_holds(&example, FORMAT_SVG, "<title>feeder (5.12 ms, 100.00%)</title>");
	assert_holds(&example, FORMAT_SVG, ">waker: kernel<");
	assert_holds(&example, FORMAT_SVG, ">sampled: 0.00%<");

	example.count = 0;
	assert_holds(&example, FORMAT_SVG, "Nothing was recorded.");
}

static void pictures_read_tags(void **state)
{
	struct record records[] = {
		{ .task.comm = "app", .weight = 3000 },
		{ .task.comm = "app", .weight = 2000, .tag = 1 },
	};
	struct example example = EXAMPLE(STACK_LAYOUT_SAMPLES, STACK_UNIT_EVENTS, records, 2);

	example.tag_use = STACK_TAG_EVENT;
	assert_holds(&example, FORMAT_SVG,
		     "app (3,000 cycles, 100.00%; 2,000 instructions, ratio 1.5)");

	example.tag_use = STACK_TAG_TIME;
	records[1].tag = TIME_TAG(TIME_TAG_FIRST_SLOT + 7, 3);
	assert_holds(&example, FORMAT_HTML, "\"main\":[1,5000]");
	assert_holds(&example, FORMAT_HTML, "\"slots\":100,\"moments\":[1,7,3,2000]");
}

static void a_chain_may_be_longer(void **state)
{
	struct record record = {
		.task = { "app", 1, 1, NULL, STACK(&read_frame) },
		.waker = { "feeder", 2, 2, NULL, STACK(&write_frame, &main_frame) },
		.second_waker = { .comm = "[irq]" },
		.weight = 1000,
	};
	struct example example = EXAMPLE(STACK_LAYOUT_CHAIN, STACK_UNIT_NS, &record, 1);

	assert_prints(&example, FORMAT_FOLDED, "app;read;--;write;main;feeder;--;[irq] 1\n");
	assert_holds(&example, FORMAT_JSON,
		     "],\"waker\":{\"comm\":\"[irq]\",\"pid\":0,\"tid\":0,\"stack\":[]}}}\n");
}

static void labels_keep_samples_apart(void **state)
{
	struct record records[] = { pipe_wait(3), pipe_wait(4), pipe_wait(5) };
	struct example example = EXAMPLE(STACK_LAYOUT_EVENTS, STACK_UNIT_EVENTS, records, 3);

	records[0].labels = LABELS({ .name = "service", .value = "web" });
	records[1].labels = LABELS({ .name = "service", .value = "db\"" });
	records[2].labels = LABELS({ .name = "service", .value = "web" });
	assert_holds(&example, FORMAT_JSON, "\"service\":\"web\",\"unit\":\"events\",\"value\":8,");
	assert_holds(&example, FORMAT_JSON,
		     "\"service\":\"db\\\"\",\"unit\":\"events\",\"value\":4,");
	assert_prints(&example, FORMAT_FOLDED, ";main;read;ksys_read;schedule 12\n");
	assert_stored(&example, FORMAT_PPROF, "labels.pb.gz");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_layout),
		cmocka_unit_test(waits_layout),
		cmocka_unit_test(waker_layout),
		cmocka_unit_test(a_chain_may_be_longer),
		cmocka_unit_test(labels_keep_samples_apart),
		cmocka_unit_test(chain_layout),
		cmocka_unit_test(events_layout),
		cmocka_unit_test(lost_weight_shows_in_every_layout),
		cmocka_unit_test(equal_lines_merge_and_ascend),
		cmocka_unit_test(time_is_rounded_after_merging),
		cmocka_unit_test(truncation_sits_next_to_the_thread),
		cmocka_unit_test(hostile_names_stay_one_field),
		cmocka_unit_test(kinds_of_frame),
		cmocka_unit_test(json_lines),
		cmocka_unit_test(stored_samples),
		cmocka_unit_test(picture_heading_and_units),
		cmocka_unit_test(pictures_read_tags),
	};

	return cmocka_run_group_tests(tests, NULL, free_stacks);
}

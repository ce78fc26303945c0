#include <errno.h>
#include <string.h>

#include "bpf/abi/block/io_timer.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"
#include "libtrace/hist/hist_text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/timestamp.h"
#include "tests/unit/unit.h"

#define SAMPLES 5000

/* Spread over 40 powers of two, and the same in every run. */
static uint64_t sample_ns(uint64_t index)
{
	uint64_t mixed = (index + 1) * 0x9e3779b97f4a7c15;

	return mixed >> (24 + index % 40);
}

static void buckets_tile_the_range_and_are_narrow(void **state)
{
	assert_int_equal(hist__bucket_low_ns(0), 0);
	assert_int_equal(hist__bucket_high_ns(HIST_BUCKETS - 1), HIST_MAX_NS);
	for (uint32_t bucket = 0; bucket < HIST_BUCKETS; bucket++) {
		uint64_t low = hist__bucket_low_ns(bucket), high = hist__bucket_high_ns(bucket);

		assert_true(low <= high);
		assert_int_equal(hist_bucket(low), bucket);
		assert_int_equal(hist_bucket(high), bucket);
		assert_true(high - low <= low / 16);
	}
}

static void rows_are_exact_in_every_unit(void **state)
{
	for (enum hist_unit unit = 0; hist_unit_names[unit]; unit++) {
		for (unsigned int row = 1; row < 42; row++) {
			struct hist hist = {};

			hist__record(&hist, (hist_unit__ns(unit) << row) - 1);
			hist__record(&hist, hist_unit__ns(unit) << row);

			struct log2_rows rows = hist__log2_rows(&hist, unit);

			assert_int_equal(rows.count, row + 1);
			assert_int_equal(rows.counts[row - 1], 1);
			assert_int_equal(rows.counts[row], 1);
			hist__done(&hist);
		}
	}
}

static int compare_u64(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void percentiles_are_close(void **state)
{
	static uint64_t values[SAMPLES];
	struct hist hist = {};

	assert_int_equal(hist__percentile_ns(&hist, 500), 0);
	for (size_t i = 0; i < SAMPLES; i++)
		hist__record(&hist, values[i] = sample_ns(i));
	qsort(values, SAMPLES, sizeof(*values), compare_u64);
	for (unsigned int per_mille = 1; per_mille <= 1000; per_mille++) {
		uint64_t truth = values[per_mille * SAMPLES / 1000 - 1];

		assert_in_range(hist__percentile_ns(&hist, per_mille), truth - truth / 25,
				truth + truth / 25);
	}
	hist__done(&hist);
}

static void merging_equals_recording_together(void **state)
{
	struct hist whole = {}, parts[2] = {};

	for (size_t i = 0; i < SAMPLES; i++) {
		hist__record(&whole, sample_ns(i));
		hist__record(&parts[i % 3 == 0], sample_ns(i));
	}
	assert_int_equal(hist__merge(&parts[0], &parts[1]), 0);
	parts[1].sum_ns = INT64_MAX;
	assert_int_equal(hist__merge(&parts[0], &parts[1]), -EOVERFLOW);

	assert_int_equal(parts[0].count, whole.count);
	assert_int_equal(parts[0].sum_ns, whole.sum_ns);
	assert_int_equal(parts[0].max_ns, whole.max_ns);
	assert_int_equal(parts[0].bins.count, whole.bins.count);
	for (size_t i = 0; i < whole.bins.count; i++) {
		assert_int_equal(parts[0].bins.items[i].bucket, whole.bins.items[i].bucket);
		assert_int_equal(parts[0].bins.items[i].count, whole.bins.items[i].count);
	}
	hist__done(&whole);
	hist__done(&parts[0]);
	hist__done(&parts[1]);
}

static char *text_of(const struct hist *hist, enum hist_unit unit)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	hist_text__write_rows(hist, unit, out);
	hist_text__write_summary(hist, unit, out);
	fclose(out);
	return text;
}

static void text_is_bccs(void **state)
{
	struct hist hist = {};
	OWNED_MEM char *empty = text_of(&hist, HIST_USECS);

	for (int i = 0; i < 15; i++)
		hist__record(&hist, i < 3 ? 3999 : 4000);

	OWNED_MEM char *narrow = text_of(&hist, HIST_USECS);

	hist__record(&hist, 1ULL << 32);

	OWNED_MEM char *wide = text_of(&hist, HIST_NSECS);

	assert_string_equal(empty, "");
	assert_string_equal(
		narrow,
		"     usecs               : count     distribution\n"
		"         0 -> 1          : 0        |                                        |\n"
		"         2 -> 3          : 3        |**********                              |\n"
		"         4 -> 7          : 12       |****************************************|\n"
		"\navg = 3 usecs, total: 59 usecs, count: 15\n\n");
	assert_non_null(strstr(
		wide,
		"\n          4294967296 -> 8589934591           : 1        |*                   |\n"));
	hist__done(&hist);
}

static void json_strings_are_safe(void **state)
{
	OWNED_MEM char *text = NULL;
	size_t size;
	struct json json = JSON_TO(open_memstream(&text, &size));

	json__begin_object(&json, NULL);
	json__begin_array(&json, "a");
	json__string(&json, NULL, "\"\\\n\x1b</\xff\xc3\xa9\xe2\x80\xa8\xc3");
	json__i64(&json, NULL, -1);
	json__end_array(&json);
	json__double(&json, "b", 0.25);
	json__end_line(&json);
	fclose(json.out);
	assert_string_equal(
		text,
		"{\"a\":[\"\\\"\\\\\\u000a\\u001b\\u003c/\\ufffd\xc3\xa9\\u2028\\ufffd\",-1],\"b\":0.25}\n");
}

static void timestamps(void **state)
{
	static const char *const same[] = { "2024-02-29T23:30:00.25Z",
					    "2024-03-01 01:00:00.250+01:30",
					    "2024-02-29t18:30:00.2500000009-0500" };
	static const char *const junk[] = { "",
					    "2023-02-29",
					    "2024-13-01",
					    "2024-01-00",
					    "2024-01-01T24:00",
					    "2024-01-01T10",
					    "1969-12-31T00:00Z",
					    "2024-01-01T10:00:00.Z",
					    "2024-01-01T10:00Zx",
					    "2262-01-01" };
	char text[TIMESTAMP_SIZE];
	uint64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
		assert_int_equal(timestamp__parse(same[i], &ns), 0);
		assert_int_equal(ns, 1709249400250000000);
	}
	assert_string_equal(timestamp__rfc3339(ns, text), "2024-02-29T23:30:00.250000Z");
	for (size_t i = 0; i < ARRAY_SIZE(junk); i++)
		assert_int_equal(timestamp__parse(junk[i], &ns), -EINVAL);
}

static void a_request_in_pieces_is_one_sample(void **state)
{
	struct io_timer timer = {};

	assert_true(io_timer__issue(&timer, 100));
	assert_int_equal(io_timer__complete(&timer, 4096, 12288), 0);
	assert_int_equal(io_timer__complete(&timer, 8192, 8192), 100);
	assert_int_equal(io_timer__complete(&timer, 0, 0), 0); /* again, after its flush */
}

static void a_requeued_request_is_one_sample(void **state)
{
	struct io_timer timer = {};

	assert_true(io_timer__issue(&timer, 100));
	assert_int_equal(io_timer__complete(&timer, 4096, 12288), 0);
	io_timer__requeue(&timer);
	assert_true(io_timer__issue(&timer, 200));
	assert_int_equal(io_timer__complete(&timer, 8192, 8192), 100);

	io_timer__requeue(&timer); /* turned away before it was ever issued */
	assert_true(io_timer__issue(&timer, 300));
	assert_int_equal(io_timer__complete(&timer, 512, 512), 300);
}

static void a_missed_completion_is_loss_and_not_latency(void **state)
{
	struct io_timer timer = {};

	assert_true(io_timer__issue(&timer, 100));
	assert_false(io_timer__issue(&timer, 900));
	assert_int_equal(io_timer__complete(&timer, 512, 512), 900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(buckets_tile_the_range_and_are_narrow),
		cmocka_unit_test(rows_are_exact_in_every_unit),
		cmocka_unit_test(percentiles_are_close),
		cmocka_unit_test(merging_equals_recording_together),
		cmocka_unit_test(text_is_bccs),
		cmocka_unit_test(json_strings_are_safe),
		cmocka_unit_test(timestamps),
		cmocka_unit_test(a_request_in_pieces_is_one_sample),
		cmocka_unit_test(a_requeued_request_is_one_sample),
		cmocka_unit_test(a_missed_completion_is_loss_and_not_latency),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What holds for all of the protocol parsers. */
#include <ctype.h>

#include "bpf/abi/net/protocols/verbs.h"
#include "tests/unit/dialogue.h"

static struct conversation talk;

static int start_afresh(void **state)
{
	talk = (struct conversation){ .window = PROTOCOL_WINDOW };
	return 0;
}

static enum protocol_timing feed(bool is_reply, const char *text)
{
	return conversation__feed(&talk, is_reply, text, strlen(text), 0);
}

static void test_every_verb_is_found(void **state)
{
	for (int verb = VERB_OTHER + 1; verb < VERB_COUNT; verb++) {
		const char *name = verb__name(verb);
		char request[64], word[32];

		if (verb == VERB_SYNC || verb == VERB_PSYNC || verb == VERB_REPLCONF)
			continue;
		start_afresh(state);
		snprintf(request, sizeof(request), "*1\r\n$%zu\r\n%c%s\r\n", strlen(name),
			 tolower(name[0]), name + 1);
		snprintf(word, sizeof(word), "%s@0!", name);
		feed(false, request);
		feed(true, "-ERR\r\n");
		assert_string_equal(talk.log, word);
	}
}

static void test_paths_are_given_only_if_wanted(void **state)
{
	start_afresh(state);
	talk.hides_paths = true;
	feed(false, "GET /secret HTTP/1.1\r\n\r\n");
	feed(true, "HTTP/1.1 204 None\r\n\r\n");
	assert_string_equal(talk.log, "GET:204@0");
}

static void test_a_call_that_is_not_read_to_its_end_loses_the_requests(void **state)
{
	start_afresh(state);
	talk.max_steps = 4;
	assert_int_equal(feed(false, "PING\r\nPING\r\nPING\r\nPING\r\n"), TIMING_TURNS);
	assert_int_equal(feed(true, "+PONG\r\n"), TIMING_TURNS);
	assert_string_equal(talk.log, "lost");
}

static void test_a_deep_pipeline_is_followed_or_lost(void **state)
{
	start_afresh(state);
	for (int i = 0; i < 100; i++)
		feed(false, "HEAD / HTTP/1.1\r\n\r\n");
	for (int i = 0; i < 50; i++)
		feed(true, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n");
	assert_int_equal(talk.answered, 50);
	assert_int_equal(feed(false, "GET / HTTP/1.1\r\n\r\n"), TIMING_TURNS);
	assert_int_equal(talk.open_count, 0);
}

static void test_a_start_that_fits_postgres_and_mysql_goes_by_its_size(void **state)
{
	char query[0x55] = "Q\0\0\0\x16select 1234567890";

	start_afresh(state);
	conversation__feed(&talk, false, query, 1 + 0x16, 0);
	assert_int_equal(talk.protocol, PROTOCOL_POSTGRES);
	start_afresh(state);
	conversation__feed(&talk, false, query, sizeof(query), 0);
	assert_int_equal(talk.protocol, PROTOCOL_MYSQL);
	start_afresh(state);
	conversation__feed(&talk, false, query, 4, 0);
	conversation__feed(&talk, false, query + 4, 0x51, 0);
	assert_int_equal(talk.protocol, PROTOCOL_MYSQL);
}

static void test_a_mysql_query_is_not_taken_for_ssl(void **state)
{
	char query[4 + 0x317] = "\x17\3\0\0\3select";

	start_afresh(state);
	conversation__feed(&talk, false, query, sizeof(query), 0);
	assert_int_equal(talk.protocol, PROTOCOL_MYSQL);
}

static uint64_t next_random(void)
{
	static uint64_t seed = 1;

	seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return seed >> 33;
}

/* Any bytes; text; and small numbers with many zeroes, as in a binary protocol of another's. */
static char random_byte(int kind)
{
	uint64_t value = next_random();

	if (kind == 1)
		return value % 20 == 0 ? '\n' : ' ' + (value >> 8) % 95;
	return kind == 2 && value % 4 == 0 ? 0 : value >> 8;
}

static void test_random_bytes_are_never_a_protocol(void **state)
{
	char bytes[48];

	start_afresh(state);
	for (int i = 0; i < 200000; i++) {
		int kind = i % 3;

		talk.state = (struct protocol_state){};
		talk.open_count = 0;
		talk.log[0] = '\0';
		for (int turn = 0; turn < 4; turn++) {
			size_t size = 1 + next_random() % sizeof(bytes);

			for (size_t at = 0; at < size; at++)
				bytes[at] = random_byte(kind);
			assert_int_not_equal(conversation__feed(&talk, turn % 2, bytes, size, 0),
					     TIMING_STREAM);
		}
		if (talk.answered)
			fail_msg("conversation %d: %s", i, talk.log);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_verb_is_found),
		cmocka_unit_test(test_paths_are_given_only_if_wanted),
		cmocka_unit_test(test_a_call_that_is_not_read_to_its_end_loses_the_requests),
		cmocka_unit_test(test_a_deep_pipeline_is_followed_or_lost),
		cmocka_unit_test(test_a_start_that_fits_postgres_and_mysql_goes_by_its_size),
		cmocka_unit_test(test_a_mysql_query_is_not_taken_for_ssl),
		cmocka_unit_test(test_random_bytes_are_never_a_protocol),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

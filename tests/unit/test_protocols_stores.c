/* Redis, memcached, PostgreSQL and MySQL. */
#include "tests/unit/dialogue.h"

#define GET "*2\r\n$3\r\nget\r\n$1\r\nk\r\n"
#define SUBSCRIBE "*2\r\n$9\r\nSUBSCRIBE\r\n$1\r\nc\r\n"

static void test_redis_counts_each_of_a_pipeline(void **state)
{
	DIALOGUE(PROTOCOL_REDIS,
		 CLIENT(GET "*1\r\n$6\r\nsecret\r\n*1\r\n$16\r\nzremrangebyscore\r\n" GET),
		 SERVER("$4\r\n+\r\n-\r\n-ERR no\r\n:-1\r\n$-1\r\n",
			"GET@0 OTHER@0! ZREMRANGEBYSCORE@0 GET@0"),
		 CLIENT("*3\r\n$3\r\nSET\r\n$0\r\n\r\n$70000\r\n"),
		 UNSEEN(false, 70002, "", TIMING_PARSED), SERVER("+OK\r\n", "SET@2"));
	DIALOGUE(PROTOCOL_REDIS, CLIENT("PING\r\n\r\nGET k\n"),
		 SERVER("+PONG\r\n_\r\n", "PING@0 GET@0"));
}

static void test_redis_nested_replies(void **state)
{
	DIALOGUE(PROTOCOL_REDIS, CLIENT(GET GET GET GET),
		 SERVER("*3\r\n*0\r\n*2\r\n-ERR inner\r\n*-1\r\n", ""), SERVER(":1\r\n", "GET@0"),
		 SERVER(">2\r\n+invalidate\r\n*1\r\n$1\r\nk\r\n", ""),
		 SERVER("%2\r\n+a\r\n,1.5\r\n#t\r\n~1\r\n=5\r\ntxt:a\r\n", "GET@0"),
		 SERVER("|1\r\n+ttl\r\n:3\r\n", ""), SERVER("(12\r\n!2\r\nno\r\n", "GET@0 GET@0!"));
}

static void test_redis_streams(void **state)
{
	DIALOGUE(PROTOCOL_REDIS, CLIENT(SUBSCRIBE GET SUBSCRIBE),
		 SERVER("-NOAUTH\r\n$-1\r\n", "SUBSCRIBE@0! GET@0"),
		 SAYS(true, ">3\r\n+subscribe\r\n+c\r\n:1\r\n", "SUBSCRIBE@0 lost", TIMING_STREAM));
	DIALOGUE(PROTOCOL_REDIS, CLIENT("MONITOR\r\n"),
		 SAYS(true, "+OK\r\n+1.0 get\r\n", "MONITOR@0 lost", TIMING_STREAM));
	DIALOGUE(PROTOCOL_REDIS, CLIENT("*2\r\n$6\r\nCLIENT\r\n$5\r\nPAUSE\r\n"),
		 SERVER("+OK\r\n", "CLIENT@0"),
		 SAYS(false, "*3\r\n$6\r\nCLIENT\r\n$5\r\nREPLY\r\n$3\r\nOFF\r\n", "lost",
		      TIMING_STREAM));
}

static void test_inline_redis_is_told_from_memcached_by_its_reply(void **state)
{
	DIALOGUE(PROTOCOL_REDIS, CLIENT("get k\r\n"), SAYS(true, "$-1\r\n", "lost", TIMING_TURNS),
		 CLIENT("get k\r\n"), SERVER("$-1\r\n", "GET@2"));
}

static void test_memcached_text(void **state)
{
	DIALOGUE(
		PROTOCOL_MEMCACHED,
		CLIENT("set k 0 0 5\r\nget\r\n\r\ncas k 0 0 1 9 noreply\r\nx\r\ndelete noreply\r\n"),
		SERVER("STORED\r\nNOT_FOUND\r\n", "SET@0 DELETE@0"),
		CLIENT("gets a b\r\nincr k 1\r\nincr k 1\r\nstats\r\nbogus\r\nquit\r\n"),
		SERVER("VALUE a 0 5 77\r\nEND\r\n\r\nVALUE b 0 0\r\n\r\n", ""),
		SERVER("END\r\n18446744073709551615\r\nCLIENT_ERROR no\r\nSTAT a 1\r\nEND\r\nERROR\r\n",
		       "GETS@2 INCR@2 INCR@2! STATS@2 OTHER@2!"));
}

static void test_memcached_meta(void **state)
{
	DIALOGUE(PROTOCOL_UNKNOWN, CLIENT("ms q 2 T0\r\nhi\r\nmg q v\r\nmg x v\r\nmn\r\n"),
		 SERVER("HD\r\nVA 2 t1\r\nhi\r\nEN\r\nMN\r\n", "MS@0 MG@0 MG@0 MN@0"),
		 SAYS(false, "mg k v q\r\nmn\r\n", "lost", TIMING_TURNS));
}

#define BINARY(magic, opcode, key_size, status, body_size, body)                                   \
	magic opcode "\0" key_size "\0\0\0" status "\0\0\0" body_size "opaqCAS45678" body

static void test_memcached_binary(void **state)
{
	DIALOGUE(PROTOCOL_UNKNOWN,
		 CLIENT(BINARY("\x80", "\0", "\1", "\0", "\1", "k")
				BINARY("\x80", "\5", "\1", "\0", "\1", "k")
					BINARY("\x80", "\x10", "\0", "\0", "\0", "")),
		 SERVER(BINARY("\x81", "\0", "\0", "\1", "\2", "no")
				BINARY("\x81", "\5", "\0", "\6", "\0", "")
					BINARY("\x81", "\x10", "\1", "\0", "\2", "kv"),
			"GET:1@0 INCR:6@0!"),
		 SERVER(BINARY("\x81", "\x10", "\0", "\0", "\0", ""), "STATS@0"),
		 SAYS(false, BINARY("\x80", "\x0d", "\1", "\0", "\1", "k"), "lost", TIMING_TURNS));
}

#define PG(type, size, body) type "\0\0\0" size body
#define START_UP "\0\0\0\x10\0\3\0\0user\0a\0\0"
#define SSL_REQUEST "\0\0\0\x08\x04\xd2\x16\x2f"
#define QUERY PG("Q", "\x0f", "\n select 1\0")
#define PARSE PG("P", "\x09", "\0x\0\0\0")
#define RUN PG("B", "\x0c", "\0\0\0\0\0\0\0\0") PG("D", "\6", "P\0") PG("E", "\x09", "\0\0\0\0\0")
#define SYNC PG("S", "\4", "")
#define FLUSH PG("H", "\4", "")
#define PARSED PG("1", "\4", "")
#define BOUND PG("2", "\4", "")
#define COMPLETE PG("C", "\6", "x\0")
#define ROWS PG("T", "\6", "\0\0") PG("D", "\x0a", "Z\0\0\0\5I") COMPLETE
#define FAILED PG("E", "\7", "S\0\0")
#define READY PG("Z", "\5", "I")

static void test_postgres_log_in_counts_only_if_it_fails(void **state)
{
	DIALOGUE(PROTOCOL_POSTGRES, CLIENT(SSL_REQUEST), SERVER("N", ""), CLIENT(START_UP),
		 SERVER(PG("R", "\x08", "\0\0\0\3"), ""), CLIENT(PG("p", "\6", "x\0")),
		 SERVER(PG("R", "\x08", "\0\0\0\0") PG("S", "\6", "\0\0") READY, "CONNECT@2-"),
		 CLIENT(QUERY), SERVER(ROWS READY, "SELECT@6"), CLIENT(PG("X", "\4", "")));
	DIALOGUE(PROTOCOL_POSTGRES, CLIENT(START_UP), SERVER(FAILED, "CONNECT@0!"));
	DIALOGUE(PROTOCOL_TLS, CLIENT(SSL_REQUEST), SAYS(true, "S", "", TIMING_NONE));
}

static void test_postgres_simple_queries(void **state)
{
	DIALOGUE(PROTOCOL_POSTGRES, CLIENT(QUERY PG("Q", "\x0b", "secret\0") QUERY),
		 SERVER(ROWS ROWS, ""), SERVER(READY ROWS FAILED READY, "SELECT@0 QUERY@0!"),
		 SERVER(PG("I", "\4", "") READY PG("A", "\5", "x"), "SELECT@0"));
}

static void test_postgres_extended_queries(void **state)
{
	DIALOGUE(PROTOCOL_POSTGRES, CLIENT(PARSE), CLIENT(RUN SYNC), SERVER(PARSED BOUND ROWS, ""),
		 SERVER(READY, "EXECUTE@0"), CLIENT(PARSE SYNC), SERVER(FAILED READY, "PREPARE@4!"),
		 CLIENT(SYNC), SERVER(READY, ""), CLIENT(RUN SYNC),
		 SERVER(BOUND COMPLETE FAILED READY, "EXECUTE@8!"), CLIENT(PARSE FLUSH),
		 SERVER(PARSED, ""), CLIENT(RUN FLUSH), SERVER(BOUND ROWS, "EXECUTE@12"),
		 CLIENT(SYNC), SERVER(READY, ""), CLIENT(QUERY), SERVER(ROWS READY, "SELECT@16"));
}

static void test_postgres_pipelines(void **state)
{
	DIALOGUE(PROTOCOL_POSTGRES, CLIENT(RUN PARSE RUN SYNC RUN SYNC),
		 SERVER(BOUND ROWS PARSED BOUND ROWS READY BOUND ROWS READY,
			"EXECUTE@0 EXECUTE@0 EXECUTE@0"),
		 CLIENT(RUN PARSE RUN RUN SYNC),
		 SERVER(BOUND ROWS FAILED READY, "EXECUTE@2 EXECUTE@2! EXECUTE@2-"), CLIENT(QUERY),
		 SERVER(ROWS READY, "SELECT@4"));
	DIALOGUE(PROTOCOL_UNKNOWN, CLIENT(RUN RUN SYNC RUN SYNC),
		 SAYS(true, FAILED READY, "lost", TIMING_TURNS));
}

static void test_postgres_copy(void **state)
{
	DIALOGUE(PROTOCOL_POSTGRES, CLIENT(PG("Q", "\x09", "COPY\0")),
		 SERVER(PG("G", "\7", "\0\0\0"), ""),
		 CLIENT(PG("d", "\6", "1\n") PG("c", "\4", "")), SERVER(COMPLETE READY, "COPY@0"),
		 CLIENT(RUN SYNC), SERVER(BOUND PG("G", "\7", "\0\0\0"), ""),
		 CLIENT(PG("d", "\6", "1\n") PG("c", "\4", "") SYNC),
		 SERVER(COMPLETE READY, "EXECUTE@4"), CLIENT(QUERY),
		 SERVER(FAILED READY, "SELECT@8!"), CLIENT(QUERY),
		 SAYS(true, PG("W", "\7", "\0\0\0"), "lost", TIMING_STREAM));
}

#define MY(size, sequence, body) size "\0\0" sequence body
#define TEN "0123456789"
#define GREETING MY("\x29", "\0", "\x0a" TEN TEN TEN TEN)
#define LOG_IN MY("\x28", "\1", TEN TEN TEN TEN)
#define SELECT MY("\x09", "\0", "\3SELECT 1")
#define EXECUTE MY("\x0a", "\0", "\x17\1\0\0\0\0\1\0\0\0")
#define OKAY(sequence, status) MY("\7", sequence, "\0\0\0" status "\0\0\0")
#define REFUSED(sequence) MY("\4", sequence, "\xff\x28\x04#")
#define COLUMN(sequence) MY("\4", sequence, "\3def")
#define OLD_EOF(sequence, status) MY("\5", sequence, "\xfe\0\0" status "\0")
#define NEW_EOF(sequence) MY("\7", sequence, "\xfe\0\0\2\0\0\0")
#define ONE_COLUMN MY("\1", "\1", "\1") COLUMN("\2")

static void test_mysql_log_in_counts_only_if_it_fails(void **state)
{
	DIALOGUE(PROTOCOL_MYSQL, SERVER(GREETING, ""), CLIENT(LOG_IN),
		 SERVER(MY("\2", "\2", "\xfe!"), ""), CLIENT(MY("\0", "\3", "")),
		 SERVER(OKAY("\4", "\2"), "CONNECT@1-"), CLIENT(SELECT),
		 SERVER(REFUSED("\1"), "SELECT:1064@5!"), CLIENT(MY("\1", "\0", "\1")));
	DIALOGUE(PROTOCOL_MYSQL, SERVER(GREETING, ""), CLIENT(LOG_IN),
		 SERVER(REFUSED("\2"), "CONNECT:1064@1!"));
	DIALOGUE(PROTOCOL_TLS, SERVER(GREETING, ""),
		 SAYS(false, MY("\x20", "\1", TEN TEN TEN "ab"), "", TIMING_NONE));
}

static void test_mysql_result_sets(void **state)
{
	DIALOGUE(PROTOCOL_MYSQL, CLIENT(SELECT),
		 SERVER(ONE_COLUMN OLD_EOF("\3", "\2") MY("\1", "\4", "\0") MY("\1", "\5", "\xfb"),
			""),
		 SERVER(OLD_EOF("\6", "\2"), "SELECT@0"), CLIENT(MY("\7", "\0", "\3\0\1call")),
		 SERVER(ONE_COLUMN OLD_EOF("\3", "\x0a") OLD_EOF("\4", "\x0a") OKAY("\5", "\x0a"),
			""),
		 SERVER(MY("\x0b", "\6", "\0\xfc\x08\x08\xfc\x08\x08\2\0\0\0"), "CALL@3"),
		 CLIENT(SELECT SELECT),
		 SERVER(ONE_COLUMN MY("\4", "\3", "\xff\xff\xff\1") NEW_EOF("\4")
				ONE_COLUMN REFUSED("\3"),
			"SELECT@6 SELECT:1064@6!"));
	DIALOGUE(PROTOCOL_MYSQL, CLIENT(SELECT),
		 SERVER(ONE_COLUMN "\xff\xff\xff\3\xfe" TEN TEN TEN TEN TEN TEN "abc", ""),
		 UNSEEN(true, 0xffffff - 64, "", TIMING_PARSED), SERVER(OLD_EOF("\4", "\2"), ""),
		 SERVER(NEW_EOF("\5"), "SELECT@0"));
}

static void test_mysql_prepared_statements(void **state)
{
	DIALOGUE(PROTOCOL_MYSQL,
		 CLIENT(MY("\5", "\0",
			   "\x16"
			   "DO ?")),
		 SERVER(MY("\x0c", "\1", "\0\1\0\0\0\1\0\1\0\0\0\0") COLUMN("\2")
				OLD_EOF("\3", "\2"),
			""),
		 SERVER(COLUMN("\4") OLD_EOF("\5", "\2"), "PREPARE@0"),
		 CLIENT(MY("\2", "\0", "\x18x")), CLIENT(EXECUTE),
		 SERVER(ONE_COLUMN OLD_EOF("\3", "\x42"), "EXECUTE@4"),
		 CLIENT(MY("\2", "\0", "\x1cx")),
		 SERVER(MY("\2", "\1", "\0\0") OLD_EOF("\2", "\x82"), "FETCH@6"),
		 CLIENT(MY("\5", "\0", "\x19\1\0\0\0")), CLIENT(MY("\1", "\0", "\x0e")),
		 SERVER(OKAY("\1", "\2"), "PING@9"));
}

static void test_mysql_loads_a_local_file(void **state)
{
	DIALOGUE(PROTOCOL_MYSQL, CLIENT(MY("\5", "\0", "\3LOAD")),
		 SERVER(MY("\2", "\1", "\xfbx"), ""),
		 CLIENT(MY("\1", "\xff", "a") SELECT MY("\0", "\1", "")),
		 SERVER(OKAY("\2", "\2"), "LOAD@0"), CLIENT(SELECT),
		 SERVER(OKAY("\1", "\2"), "SELECT@4"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_redis_counts_each_of_a_pipeline),
		cmocka_unit_test(test_redis_nested_replies),
		cmocka_unit_test(test_redis_streams),
		cmocka_unit_test(test_inline_redis_is_told_from_memcached_by_its_reply),
		cmocka_unit_test(test_memcached_text),
		cmocka_unit_test(test_memcached_meta),
		cmocka_unit_test(test_memcached_binary),
		cmocka_unit_test(test_postgres_log_in_counts_only_if_it_fails),
		cmocka_unit_test(test_postgres_simple_queries),
		cmocka_unit_test(test_postgres_extended_queries),
		cmocka_unit_test(test_postgres_pipelines),
		cmocka_unit_test(test_postgres_copy),
		cmocka_unit_test(test_mysql_log_in_counts_only_if_it_fails),
		cmocka_unit_test(test_mysql_result_sets),
		cmocka_unit_test(test_mysql_prepared_statements),
		cmocka_unit_test(test_mysql_loads_a_local_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* HTTP/1, HTTP/2, FastCGI and TLS. */
#include "tests/unit/dialogue.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
#define TEN "0123456789"

static void test_http_keeps_alive_and_pipelines(void **state)
{
	DIALOGUE(PROTOCOL_HTTP1, CLIENT("GET /a?secret HTTP/1.1\r\n\r\n"),
		 SERVER(OK, "GET/a:200@0"),
		 CLIENT("POST /b HTTP/1.1\r\ncontent-LENGTH:  5 \r\n\r\nGET /\r\n"
			"HEAD /c HTTP/1.1\n\nBREW /d HTTP/1.0\r\n\r\n" GET GET),
		 SERVER("HTTP/1.1 503 No\r\nContent-Length: 0\r\n\r\n", "POST/b:503@2!"),
		 SERVER("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n"
			"HTTP/1.1 404\r\nContent-Length:1\r\n\r\nx"
			"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\nHTTP/1.1 204 None\r\n\r\n",
			"HEAD/c:200@2 OTHER/d:404@2 GET/:304@2 GET/:204@2"));
	DIALOGUE(PROTOCOL_HTTP1,
		 CLIENT("OPTIONS /" TEN TEN TEN TEN TEN TEN TEN
			" HTTP/1.1\r\nCookie: " TEN TEN TEN TEN TEN TEN TEN TEN
			"\r\n\r\nGET http://user:pass@a/ HTTP/1.1\r\n\r\n"),
		 SERVER(OK OK, "OPTIONS/" TEN TEN TEN TEN TEN TEN "012:200@0 GET:200@0"));
}

static void test_http_is_known_by_any_method(void **state)
{
	DIALOGUE(PROTOCOL_HTTP1, CLIENT("PURGE / HTTP/1.1\r\n\r\n"), SERVER(OK, "OTHER/:200@0"));
}

static void test_http_request_begins_with_its_first_byte(void **state)
{
	DIALOGUE(PROTOCOL_HTTP1, SAYS(false, "GE", "", TIMING_TURNS),
		 CLIENT("T / HTTP/1.1\r\n\r\nG"), CLIENT("ET / HTTP/1.1\r\n\r\n"),
		 SERVER(OK OK, "GET/:200@0 GET/:200@1"));
}

static void test_http_interim_replies_end_nothing(void **state)
{
	DIALOGUE(PROTOCOL_HTTP1,
		 CLIENT("PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n"),
		 SERVER("HTTP/1.1 100 Continue\r\n\r\n", ""), CLIENT("abc"),
		 SERVER("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", ""),
		 SERVER(OK, "PUT/:200@0"));
}

static void test_http_bodies(void **state)
{
	DIALOGUE(
		PROTOCOL_HTTP1,
		CLIENT("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n" GET
			       GET),
		SERVER("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, Chunked\r\n\r\n"
		       "A;x=y\r\n0\r\n\r\n0\r\n\r\n\r\n1000\r\n",
		       ""),
		UNSEEN(true, 4096, "", TIMING_PARSED), SERVER("\r\n0\r\nSum: 1\r\n", ""),
		SERVER("\r\n", "POST/:200@0"),
		SERVER("HTTP/1.1 200 OK\r\nContent-Length: 6000000000\r\n\r\n", ""),
		UNSEEN(true, 3000000000, "", TIMING_PARSED),
		UNSEEN(true, 3000000000, "GET/:200@0", TIMING_PARSED),
		SERVER("HTTP/1.0 500 Oops\r\n\r\n" OK, ""), { .log = "GET/:500@0!" });
	DIALOGUE(PROTOCOL_HTTP1, CLIENT(GET),
		 SERVER("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", ""), { .log = "" });
	DIALOGUE(PROTOCOL_UNKNOWN, CLIENT(GET), UNSEEN(true, 50, "lost", TIMING_TURNS));
}

static void test_http_upgrades_and_tunnels_are_streams(void **state)
{
	DIALOGUE(PROTOCOL_HTTP1, CLIENT(GET),
		 SAYS(true, "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\n\x81\x01x",
		      "GET/:101@0 lost", TIMING_STREAM),
		 SAYS(false, GET, "", TIMING_STREAM));
	DIALOGUE(PROTOCOL_HTTP1, CLIENT("CONNECT a:443 HTTP/1.1\r\n\r\n"),
		 SAYS(true, "HTTP/1.1 200 OK\r\n\r\n", "CONNECT:200@0 lost", TIMING_STREAM));
}

static void test_http_is_joined_at_the_next_turn(void **state)
{
	DIALOGUE(PROTOCOL_HTTP1, SAYS(false, "ost: a\r\n\r\n" GET, "", TIMING_TURNS),
		 SAYS(true, OK OK, "", TIMING_TURNS), CLIENT(GET), SERVER(OK, "GET/:200@2"),
		 SAYS(true, OK, "lost", TIMING_TURNS), CLIENT(GET), SERVER(OK, "GET/:200@5"));
}

static void test_malformed_http_is_turns(void **state)
{
	DIALOGUE(PROTOCOL_UNKNOWN, SAYS(false, "GET / RTSP/1.0\r\n\r\n", "lost", TIMING_TURNS),
		 SAYS(true, OK, "", TIMING_TURNS),
		 SAYS(false, "PUT / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "lost", TIMING_TURNS),
		 SAYS(true, OK, "", TIMING_TURNS), CLIENT(GET),
		 SAYS(true, "HTTP/1.1 2x0 OK\r\n\r\n", "lost", TIMING_TURNS));
}

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define SETTINGS "\0\0\0\4\0\0\0\0\0"
/* Each argument is one byte, but the payload. */
#define FRAME(size, type, flags, stream, payload) "\0\0" size type flags "\0\0\0" stream payload
#define ASK(stream) FRAME("\3", "\1", "\5", stream, "\x82\x86\x84")
#define LAST_DATA(stream) FRAME("\2", "\0", "\1", stream, "hi")

static void test_http2_streams_end_in_any_order(void **state)
{
	DIALOGUE(PROTOCOL_HTTP2, CLIENT(PREFACE SETTINGS ASK("\1")),
		 CLIENT(FRAME("\x0b", "\1", "\x24", "\3", "\0\0\0\0\x10\x41\2ab\x86\x83") LAST_DATA(
			 "\3") FRAME("\5", "\1", "\5", "\5", "\x42\3PUT") ASK("\7") ASK("\x09")),
		 SERVER(SETTINGS FRAME("\1", "\1", "\4", "\1", "\x88"), ""),
		 SERVER(FRAME("\5", "\1", "\4", "\3",
			      "\x48\3"
			      "502") LAST_DATA("\3"),
			"POST:502@1!"),
		 SERVER(FRAME("\x08", "\1", "\5", "\5", "\x3f\xe1\x1f\x48\x83\x6c\x0c\xff"),
			"PUT:503@1!"),
		 SERVER(FRAME("\1", "\1", "\4", "\7", "\xbe") LAST_DATA("\7"), "GET@1?"),
		 SERVER(FRAME("\4", "\3", "\0", "\x09", "\0\0\0\7"), "GET@1!"),
		 SERVER(LAST_DATA("\1") FRAME("\4", "\3", "\0", "\1", "\0\0\0\0"), "GET:200@0"));
}

static void test_grpc_outcomes_are_unknown(void **state)
{
	DIALOGUE(PROTOCOL_HTTP2, CLIENT(ASK("\x21") ASK("\x23")),
		 SERVER(FRAME("\1", "\1", "\4", "\x21", "\x88") FRAME("\1", "\0", "\0", "\x21", "x")
				LAST_DATA("\x1f"),
			""),
		 SERVER(FRAME("\1", "\1", "\5", "\x21", "\xbf"), "GET@0?"),
		 SERVER(FRAME("\2", "\1", "\5", "\x23", "\x88\xc0"), "GET:200@0?"));
}

static void test_an_upgraded_request_is_answered_in_http2(void **state)
{
	DIALOGUE(PROTOCOL_HTTP2, CLIENT(GET),
		 SERVER("HTTP/1.1 101 Go\r\nUpgrade: h2c\r\n\r\n" SETTINGS, ""),
		 CLIENT(PREFACE SETTINGS),
		 SERVER(FRAME("\1", "\1", "\5", "\1", "\x8d"), "GET/:404@0"));
}

#define RECORD(type, size, content) "\1" type "\0\1\0" size "\0\0" content
#define BEGIN RECORD("\1", "\x08", "\0\1\1\0\0\0\0\0")
#define NO_MORE RECORD("\4", "\0", "") RECORD("\5", "\0", "")
#define END(result) RECORD("\3", "\x08", "\0\0\0\0" result "\0\0\0")

static void test_fastcgi(void **state)
{
	DIALOGUE(PROTOCOL_FASTCGI,
		 CLIENT(BEGIN "\1\4\0\1\0\x2d\3\0"
			      "\1\x80\0\0\1xy\x0b\5REQUEST_URI/a?bc"
			      "\x0e\4REQUEST_METHODPOSTpad" NO_MORE),
		 SERVER(RECORD("\7", "\4", "warn")
				RECORD("\6", "\x16", "A: b\r\n\r\nStatus: 500 \r\n"),
			""),
		 SERVER(END("\0"), "POST/a:200@0"), CLIENT(BEGIN NO_MORE),
		 SERVER(RECORD("\6", "\x11", "Status: 503 N\r\n\r\n") END("\0"), "OTHER:503@3!"),
		 CLIENT(BEGIN NO_MORE),
		 SERVER(RECORD("\6", "\3", "Sta") RECORD("\6", "\x0c", "tus: 500\r\n\r\n")
				END("\0"),
			"OTHER@5?"),
		 CLIENT(BEGIN NO_MORE), SERVER(END("\2"), "OTHER@7!"));
	DIALOGUE(PROTOCOL_UNKNOWN, CLIENT(BEGIN),
		 SAYS(false, "\1\1\0\2\0\x08\0\0", "lost", TIMING_TURNS));
}

#define RANDOM TEN TEN TEN "ab"
/* `size` is that of the rest of the hello, from the extensions on, plus 47 or 44. */
#define CLIENT_HELLO(size, rest) "\x16\3\1\0" size "\1\0\0\0\3\3" RANDOM "\0\0\2\x13\1\1\0\0\0" rest
#define SERVER_HELLO(size, cipher, rest)                                                           \
	"\x16\3\3\0" size "\2\0\0\0\3\3" RANDOM "\0" cipher "\0\0\0" rest
#define BOTH_PROTOCOLS "\0\x0a\0\1x\0\x10\0\x0e\0\x0c\2h2\x08http/1.1"
#define ONLY_HTTP2 "\0\x10\0\5\0\3\2h2"
#define CHANGE_CIPHER "\x14\3\3\0\1\1"
#define SEALED(size, content) "\x17\3\3\0" size content "0123456789abcdefg"
#define FINISHED SEALED("\x35", RANDOM "1234")
#define MESSAGE SEALED("\x51", RANDOM RANDOM)
#define NO_TURN(is_reply, text) SAYS(is_reply, text, "", TIMING_NONE)
#define TURN(is_reply, text) SAYS(is_reply, text, "", TIMING_TURNS)
#define HANDSHAKE_13(hello)                                                                        \
	NO_TURN(false, hello),                                                                     \
		NO_TURN(true, SERVER_HELLO("\x2c", "\x13\1", "") CHANGE_CIPHER MESSAGE FINISHED),  \
		NO_TURN(false, CHANGE_CIPHER FINISHED), NO_TURN(true, MESSAGE MESSAGE)

static void test_only_data_is_a_turn_under_tls(void **state)
{
	DIALOGUE(PROTOCOL_TLS, HANDSHAKE_13(CLIENT_HELLO("\x46", BOTH_PROTOCOLS)),
		 TURN(false, MESSAGE), TURN(true, MESSAGE), NO_TURN(false, SEALED("\x13", "\1\0")));
	DIALOGUE(PROTOCOL_TLS, NO_TURN(false, CLIENT_HELLO("\x46", BOTH_PROTOCOLS)),
		 NO_TURN(true, SERVER_HELLO("\x2c", "\xc0\x2f", "")),
		 NO_TURN(false, CHANGE_CIPHER "\x16\3\3\0\2ab"), NO_TURN(true, CHANGE_CIPHER),
		 TURN(false, FINISHED), TURN(true, SEALED("\x1a", "123456789")),
		 NO_TURN(true, "\x15\3\3\0\2ab"));
	DIALOGUE(PROTOCOL_TLS, TURN(false, MESSAGE), TURN(true, MESSAGE),
		 NO_TURN(false, SEALED("\x13", "\1\0")));
}

#define TICKET SEALED("\x4a", RANDOM TEN TEN "12345")

static void test_tickets_that_cross_a_request_do_not_answer_it(void **state)
{
	DIALOGUE(PROTOCOL_TLS, NO_TURN(false, CLIENT_HELLO("\x35", "\0\x2d\0\2\1\1")),
		 NO_TURN(true, SERVER_HELLO("\x2c", "\x13\1", "") MESSAGE FINISHED),
		 TURN(false, FINISHED MESSAGE), NO_TURN(true, TICKET), NO_TURN(true, TICKET),
		 TURN(true, TICKET));
}

static void test_http2_under_tls_is_a_stream(void **state)
{
	DIALOGUE(PROTOCOL_TLS, HANDSHAKE_13(CLIENT_HELLO("\x38", ONLY_HTTP2)),
		 SAYS(false, MESSAGE, "lost", TIMING_STREAM));
	DIALOGUE(PROTOCOL_TLS, HANDSHAKE_13(CLIENT_HELLO("\x46", BOTH_PROTOCOLS)),
		 SAYS(true, SEALED("\x39", TEN TEN TEN TEN), "lost", TIMING_STREAM));
	DIALOGUE(PROTOCOL_TLS, HANDSHAKE_13(CLIENT_HELLO("\x46", BOTH_PROTOCOLS)),
		 TURN(false, MESSAGE),
		 SAYS(true, SEALED("\x39", TEN TEN TEN TEN), "lost", TIMING_STREAM));
	DIALOGUE(PROTOCOL_TLS, NO_TURN(false, CLIENT_HELLO("\x46", BOTH_PROTOCOLS)),
		 NO_TURN(true, SERVER_HELLO("\x35", "\xc0\x2f", ONLY_HTTP2)),
		 SAYS(false, MESSAGE, "lost", TIMING_STREAM));
	DIALOGUE(PROTOCOL_TLS, TURN(false, SEALED("\x22", TEN "1234567")),
		 SAYS(true, SEALED("\x22", TEN "1234567"), "lost", TIMING_STREAM));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_http_keeps_alive_and_pipelines),
		cmocka_unit_test(test_http_is_known_by_any_method),
		cmocka_unit_test(test_http_request_begins_with_its_first_byte),
		cmocka_unit_test(test_http_interim_replies_end_nothing),
		cmocka_unit_test(test_http_bodies),
		cmocka_unit_test(test_http_upgrades_and_tunnels_are_streams),
		cmocka_unit_test(test_http_is_joined_at_the_next_turn),
		cmocka_unit_test(test_malformed_http_is_turns),
		cmocka_unit_test(test_http2_streams_end_in_any_order),
		cmocka_unit_test(test_grpc_outcomes_are_unknown),
		cmocka_unit_test(test_an_upgraded_request_is_answered_in_http2),
		cmocka_unit_test(test_fastcgi),
		cmocka_unit_test(test_only_data_is_a_turn_under_tls),
		cmocka_unit_test(test_tickets_that_cross_a_request_do_not_answer_it),
		cmocka_unit_test(test_http2_under_tls_is_a_stream),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "libtrace/use/history_reader.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/json_lines.h"
#include "libtrace/io/timestamp.h"

/* Far above any true figure, and low enough that sums stay finite. */
#define MAX_VALUE 1e30

static const char *const aspects[] = { "utilization", "saturation", "errors" };

/* The first is the sum of "user" and "kernel". */
static const char *const states[] = { "running", "runnable", "throttled", "disk",
				      "paging",	 "lock",     "stopped" };
#define STATES ARRAY_SIZE(states)

struct window_key {
	const char *host;
	struct time_axis window;
};

struct window_sums {
	double ns[STATES], most_ns[STATES];
	const char *most_in[STATES];
};

struct history_reader {
	struct history *history;
	const struct word_list *hosts;
	struct line_tally *lines;
	struct table seen;    /* each line's fingerprint */
	struct table windows; /* tstates's: from a struct window_key to a struct window_sums */
	/* Each name's nanoseconds, so that a pool of workers counts as one. For one window only. */
	struct table names;
	struct window_key names_window;
};

struct history_reader *history_reader__new(struct history *history, const struct word_list *hosts)
{
	struct history_reader *reader = MEM_NEW(struct history_reader);

	*reader = (struct history_reader){
		.history = history,
		.hosts = hosts,
		.seen = TABLE_OF(uint64_t, bool),
		.windows = TABLE_OF(struct window_key, struct window_sums),
		.names = TABLE_OF(const char *, double[STATES]),
	};
	return reader;
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static bool is_amount(const json_t *value)
{
	return json_is_number(value) && json_number_value(value) >= 0 &&
	       json_number_value(value) < MAX_VALUE;
}

static bool get_time(const json_t *line, const char *key, uint64_t *ret_ns)
{
	return text_at(line, key) && timestamp__parse(text_at(line, key), ret_ns) == 0;
}

/* These three return the key at fault, or NULL. */
static const char *check_origin(const json_t *line, struct time_axis *ret_window)
{
	if (!text_at(line, "host"))
		return "host";
	if (!get_time(line, "start", &ret_window->start_ns))
		return "start";
	if (!get_time(line, "end", &ret_window->end_ns) ||
	    ret_window->end_ns <= ret_window->start_ns)
		return "end";
	return NULL;
}

static const char *check_resource(const json_t *line)
{
	const char *key;
	json_t *value;

	if (!text_at(line, "resource"))
		return "resource";
	if (!text_at(line, "name"))
		return "name";
	for (size_t i = 0; i < ARRAY_SIZE(aspects); i++) {
		json_t *figures = json_object_get(line, aspects[i]);

		if (!json_is_object(figures))
			return aspects[i];
		json_object_foreach(figures, key, value)
		{
			if (!json_is_null(value) && !is_amount(value))
				return aspects[i];
		}
	}
	return json_is_array(json_object_get(line, "flags")) ? NULL : "flags";
}

static const char *check_states(const json_t *line)
{
	const json_t *all = json_object_get(line, "states_ns");
	bool is_sound = is_amount(json_object_get(all, "user")) &&
			is_amount(json_object_get(all, "kernel"));

	for (size_t i = 1; i < STATES; i++)
		is_sound &= is_amount(json_object_get(all, states[i]));
	return is_sound ? NULL : "states_ns";
}

/* As when a log is collected both before and after its rotation. */
static bool is_repeat(struct history_reader *reader, const struct origin *origin, const char *name,
		      const json_t *line)
{
	struct {
		struct origin origin;
		const char *name;
		double tgid, tid;
	} identity = { *origin, name, json_number_value(json_object_get(line, "pid")),
		       json_number_value(json_object_get(line, "tid")) };
	bool added;

	table__insert(&reader->seen, &(uint64_t){ hash__bytes(&identity, sizeof(identity)) },
		      &added);
	return !added;
}

/* The root cgroup is no service to speak of, so a process's name says more. */
static const char *name_of(const json_t *object)
{
	const char *service = text_at(object, "service");

	return service && strcmp(service, "/") != 0 ? service : text_at(object, "comm");
}

/* From the resource's first list, which is of its use, unless it has one of growth. */
static const char *top_name(const json_t *line, const char *key)
{
	json_t *lists = json_object_get(line, key);
	const json_t *list = json_object_get(lists, "resident_growth_bytes_per_second")
				     ?: json_object_iter_value(json_object_iter(lists));

	return name_of(json_array_get(list, 0));
}

static bool is_flagged(const json_t *line, const char *key)
{
	const json_t *flags = json_object_get(line, "flags");

	for (size_t i = 0; i < json_array_size(flags); i++) {
		if (strcmp(json_string_value(json_array_get(flags, i)) ?: "", key) == 0)
			return true;
	}
	return false;
}

static const char *subject_of(struct history *history, const json_t *line)
{
	const char *name = text_at(line, "name"), *disk = text_at(line, "disk");
	const char *owner = disk ? text_at(line, "limit_of") : NULL;
	OWNED_MEM char *kind = key__in_words(text_at(line, "resource"));
	OWNED_MEM char *subject = owner ? mem__printf("%s %s, limit of %s", kind, disk, owner)
					: mem__printf("%s%s%s", kind, *name ? " " : "", name);

	return history__string(history, subject);
}

static void add_resource(struct history_reader *reader, struct origin *origin, const json_t *line)
{
	struct history *history = reader->history;
	const char *who = top_name(line, "top_services") ?: top_name(line, "top"), *key;
	json_t *value;

	origin->kind = history__string(history, text_at(line, "resource"));
	origin->subject = subject_of(history, line);
	if (text__starts_with(origin->kind, "cgroup"))
		origin->scope = history__string(history, text_at(line, "name"));
	else if (strcmp(origin->kind, "service") == 0)
		origin->scope = origin->kind;
	if (is_repeat(reader, origin, NULL, line))
		return;
	history__add_run(history, origin);
	who = who ? history__string(history, who) : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(aspects); i++) {
		json_object_foreach(json_object_get(line, aspects[i]), key, value)
		{
			struct reading reading = { .value = json_number_value(value),
						   .who = who,
						   .is_flagged = is_flagged(line, key) };

			if (json_is_number(value) &&
			    (reading.is_flagged || headline__find(origin->kind, key)))
				history__add(history, origin, key, reading);
		}
	}
}

static double state_ns(const json_t *line, const char *state)
{
	return json_number_value(json_object_get(json_object_get(line, "states_ns"), state));
}

static void add_states(struct history_reader *reader, const struct origin *origin,
		       const json_t *line)
{
	const char *name =
		history__string(reader->history, name_of(line) ?: text_at(line, "service") ?: "");
	struct window_key key = { origin->host, origin->window };

	if (is_repeat(reader, origin, name, line))
		return;
	if (memcmp(&key, &reader->names_window, sizeof(key)) != 0)
		table__done(&reader->names);
	reader->names_window = key;

	struct window_sums *sums = table__insert(&reader->windows, &key, NULL);
	double *name_ns = table__insert(&reader->names, &name, NULL);

	for (size_t i = 0; i < STATES; i++) {
		double ns = i ? state_ns(line, states[i])
			      : state_ns(line, "user") + state_ns(line, "kernel");

		sums->ns[i] += ns;
		name_ns[i] += ns;
		if (name_ns[i] > sums->most_ns[i]) {
			sums->most_ns[i] = name_ns[i];
			sums->most_in[i] = name;
		}
	}
}

static int use_object(void *context, const json_t *line)
{
	struct history_reader *reader = context;
	const char *tool = json_lines__tool(line), *fault = "schema or tool";
	bool is_check = tool && strcmp(tool, "usecheck") == 0;
	struct origin origin = {};

	if (tool && !is_check && strcmp(tool, "tstates") != 0) {
		line_tally__pass_over(reader->lines, tool);
		return 0;
	}
	if (tool && json_number_value(json_object_get(line, "schema")) > JSON_SCHEMA)
		return -EPROTONOSUPPORT;
	if (tool)
		fault = check_origin(line, &origin.window)
				?: (is_check ? check_resource(line) : check_states(line));
	if (fault) {
		line_tally__skip(reader->lines, "a missing or wrong value for %s", fault);
		return 0;
	}
	reader->lines->used++;
	if (!word_list__allows(reader->hosts, text_at(line, "host")))
		return 0;
	origin.host = history__string(reader->history, text_at(line, "host"));
	if (is_check)
		add_resource(reader, &origin, line);
	else
		add_states(reader, &origin, line);
	return 0;
}

int history_reader__read(struct history_reader *reader, FILE *in, struct line_tally *lines)
{
	reader->lines = lines;
	return json_lines__read(in, HISTORY_MAX_LINE_BYTES, lines, use_object, reader);
}

void history_reader__finish(struct history_reader *reader)
{
	const char *subject = history__string(reader->history, THREADS_KIND);

	TABLE_FOR_EACH(&reader->windows, i) {
		const struct window_key *key = table__key(&reader->windows, i);
		const struct window_sums *sums = table__value(&reader->windows, i);
		struct origin origin = { key->host, subject, subject, subject, key->window };
		double window_ns = (double)(key->window.end_ns - key->window.start_ns);

		history__add_run(reader->history, &origin);
		for (size_t state = 0; state < STATES; state++)
			history__add(reader->history, &origin, states[state],
				     (struct reading){ .value = sums->ns[state] / window_ns,
						       .who = sums->most_in[state] });
	}
	table__done(&reader->seen);
	table__done(&reader->windows);
	table__done(&reader->names);
	free(reader);
}

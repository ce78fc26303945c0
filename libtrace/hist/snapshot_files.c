#include "libtrace/hist/snapshot_files.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/hash.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/io/json.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/io/input_file.h"

#define MAX_GROUP_NAMES 256

struct chooser {
	const struct snapshot_files *files;
	snapshot_handler *handle;
	void *context;
	size_t read, chosen;
	struct table seen; /* the fingerprints of those that have events or loss */
	size_t repeats;
	/* Idle ones that lack a label which --group names: see settle_idle(). */
	VEC(struct snapshot) idle;
	struct labels grouped_by; /* one for each name that some snapshot's group had */
	struct pool *pool;
	bool handler_failed;
};

const char *snapshot_files__add_group(const struct cli_option *row, const char *value)
{
	return strchr(value, '=') ? word_list__add(row, value) : "NAME=VALUE, such as disk=sda";
}

const char *snapshot_files__set_time(const struct cli_option *row, const char *value)
{
	uint64_t *wall_ns = row->dest, ago_ns, now_ns = clock__wall_ns();
	/* A bare number could as well be a year or a Unix time. */
	bool has_unit = strpbrk(value, "smhd");

	if (has_unit && parse__duration_ns(value, &ago_ns) == 0)
		*wall_ns = now_ns - MIN(ago_ns, now_ns);
	else if (timestamp__parse(value, wall_ns))
		return "a time such as '2026-01-31 12:00' or 2026-01-31T12:00:00Z, or an age such as 2h";
	*wall_ns = MAX(*wall_ns, 1);
	return NULL;
}

const char *snapshot_files__set_by(const struct cli_option *row, const char *value)
{
	static struct pool kept;
	OWNED_MEM char *names = mem__strdup(value);

	for (char *rest = names, *name; (name = strsep(&rest, ","));) {
		if (!*name || !merge_rule__keep_apart(row->dest, pool__string(&kept, name)))
			return "host and up to 32 group names, such as host,disk";
	}
	return NULL;
}

int snapshot_files__check_by(const struct merge_rule *rule, const bool *label_seen)
{
	for (unsigned int i = 0; i < rule->label_count; i++) {
		if (!label_seen[i])
			return log_error(-ENODATA, "--by %s: no snapshot is grouped by that",
					 rule->labels[i]);
	}
	return 0;
}

/* The VALUE of NAME=VALUE if it has this name, else NULL. */
static const char *value_for(const char *term, const char *name)
{
	size_t length = strlen(name);

	return strncmp(term, name, length) == 0 && term[length] == '=' ? term + length + 1 : NULL;
}

static bool is_about(const char *term, const struct labels *labels)
{
	for (size_t i = 0; i < labels->count; i++) {
		if (value_for(term, labels->items[i].name))
			return true;
	}
	return false;
}

static bool has_every_label(const struct word_list *terms, const struct labels *fixed,
			    const struct labels *group)
{
	VEC_FOR_EACH(&terms->words, term) {
		if (!is_about(*term, fixed) && !is_about(*term, group))
			return false;
	}
	return true;
}

static bool allows_label(const struct word_list *terms, const struct label *label)
{
	bool named = false;

	VEC_FOR_EACH(&terms->words, term) {
		const char *pattern = value_for(*term, label->name);

		if (pattern && word__matches(pattern, label->value))
			return true;
		named |= pattern != NULL;
	}
	return !named;
}

static bool allows_group(const struct word_list *terms, const struct labels *group)
{
	for (unsigned int i = 0; i < group->count; i++) {
		if (!allows_label(terms, &group->items[i]))
			return false;
	}
	return true;
}

/* As when a log is collected both before and after its rotation. Equal values share an address. */
static bool is_repeat(struct chooser *chooser, const struct snapshot *snapshot)
{
	struct {
		uint64_t start_ns, end_ns, count, sum_ns, max_ns, lost;
		const char *tool, *variant, *host;
		const struct label *group, *fixed;
	} identity = { snapshot->start_ns,    snapshot->end_ns,	     snapshot->hist.count,
		       snapshot->hist.sum_ns, snapshot->hist.max_ns, snapshot->lost,
		       snapshot->tool,	      snapshot->variant,     snapshot->host,
		       snapshot->group.items, snapshot->fixed.items };
	bool added;

	/* An idle one adds only its time, which counts once anyway. */
	if (!snapshot->hist.count && !snapshot->lost)
		return false;
	table__insert(&chooser->seen, &(uint64_t){ hash__bytes(&identity, sizeof(identity)) },
		      &added);
	return !added;
}

static void note_group(struct chooser *chooser, const struct labels *group)
{
	for (size_t i = 0; i < group->count && chooser->grouped_by.count < MAX_GROUP_NAMES; i++) {
		if (!labels__find(&chooser->grouped_by, group->items[i].name))
			labels__append(&chooser->grouped_by, chooser->pool, group->items[i]);
	}
}

/*
 * An idle line has no group, so its time counts for every disk or service. It does not count for a
 * fixed label that it lacks. Which of the two a name is shows only once all has been read.
 */
static int settle_idle(struct chooser *chooser)
{
	VEC_FOR_EACH(&chooser->idle, snapshot) {
		int err = has_every_label(&chooser->files->groups, &snapshot->fixed,
					  &chooser->grouped_by)
				  ? chooser->handle(snapshot, chooser->context)
				  : 0;

		if (err)
			return err;
	}
	return 0;
}

static int choose(struct snapshot *snapshot, void *context)
{
	struct chooser *chooser = context;
	const struct snapshot_files *files = chooser->files;
	bool has_labels = has_every_label(&files->groups, &snapshot->fixed, &snapshot->group);

	note_group(chooser, &snapshot->group);
	if (snapshot->start_ns < files->from_ns ||
	    (files->to_ns && snapshot->start_ns >= files->to_ns) ||
	    !word_list__allows(&files->hosts, snapshot->host) ||
	    !word_list__allows(&files->tools, snapshot->tool) ||
	    !allows_group(&files->groups, &snapshot->fixed))
		return 0;
	if (is_repeat(chooser, snapshot)) {
		chooser->repeats++;
		return 0;
	}
	/* Events that were not split by the label say nothing about any one value of it. */
	if (!has_labels && snapshot->hist.count)
		return 0;
	if (has_labels && allows_group(&files->groups, &snapshot->group)) {
		chooser->chosen++;
	} else {
		hist__done(&snapshot->hist);
		blame__done(&snapshot->blame);
		snapshot->group = (struct labels){};
		snapshot->comm = NULL;
		snapshot->requests = (struct request_figures){ .exist = snapshot->requests.exist };
	}
	if (!has_labels) {
		VEC_PUSH(&chooser->idle, *snapshot);
		return 0;
	}

	int err = chooser->handle(snapshot, chooser->context);

	chooser->handler_failed = err;
	return err;
}

static int read_file(struct chooser *chooser, struct pool *pool, const char *path)
{
	static const struct input_kind kind = { "a snapshot", "a histogram tool's -j output",
						SNAPSHOT_MAX_LINE_BYTES };
	struct snapshot_reader reader = { .pool = pool, .handle = choose, .context = chooser };
	OWNED_INPUT struct input_file file = {};
	int err = input_file__open(&file, path);

	if (err)
		return err;
	chooser->repeats = 0;
	err = snapshot_reader__read(&reader, file.stream);
	chooser->read += reader.lines.used;
	if (chooser->handler_failed)
		return err;
	if (err == -EPROTONOSUPPORT)
		return log_error(err, "%s:%zu: the snapshot's schema is later than %d; upgrade",
				 file.name, reader.lines.last, JSON_SCHEMA);
	err = input_file__conclude(&file, &kind, err, &reader.lines,
				   chooser->files->paths.words.count > 1);
	if (!err && chooser->repeats)
		log_note("%s repeats %zu earlier snapshot%s, counted once", file.name,
			 chooser->repeats, chooser->repeats == 1 ? "" : "s");
	return err;
}

int snapshot_files__read(const struct snapshot_files *files, struct pool *pool,
			 snapshot_handler *handle, void *context)
{
	struct chooser chooser = { .files = files,
				   .handle = handle,
				   .context = context,
				   .pool = pool,
				   .seen = TABLE_OF(uint64_t, bool) };
	const char *const *paths = files->paths.words.items;
	int err = 0;

	if (files->to_ns && files->to_ns <= files->from_ns)
		return cli__usage_error("--to must be later than --from");
	if (!paths && isatty(STDIN_FILENO))
		return cli__usage_error("name a file of snapshots, or pipe one in");
	if (!paths)
		err = read_file(&chooser, pool, "-");
	for (size_t i = 0; paths && !err && i < files->paths.words.count; i++)
		err = read_file(&chooser, pool, paths[i]);
	err = err ?: settle_idle(&chooser);
	VEC_DONE(&chooser.idle);
	table__done(&chooser.seen);
	if (!err && !chooser.read)
		return log_error(-ENODATA,
				 "no file has a snapshot; give a histogram tool's -j output");
	if (!err && !chooser.chosen)
		return log_error(
			-ENODATA,
			"no snapshot matches; check --from, --to, --host, --tool and --group");
	return err;
}

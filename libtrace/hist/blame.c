#include "libtrace/hist/blame.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/hist/snapshots.h"
#include "libtrace/io/quantity.h"

#define TEXT_ROWS 5
#define LEAST_TEXT_SHARE 0.001

/* A line must stay short enough to be read again. */
#define JSON_BYTES (SNAPSHOT_MAX_LINE_BYTES * 3 / 4)
#define JSON_ENTRY_BYTES 80 /* at most, besides its strings */
#define JSON_ESCAPE_BYTES 6
#define JSON_PIDS_KEPT 1000

struct share {
	struct culprit culprit;
	uint64_t ns;
	size_t merged; /* how many shares went into it */
};

void blame__add(struct blame *blame, const struct culprit *culprit, uint64_t ns)
{
	if (!blame->shares.key_size)
		blame->shares = TABLE_OF(struct culprit, uint64_t);
	*(uint64_t *)table__insert(&blame->shares, culprit, NULL) += ns;
	blame->sum_ns += ns;
}

void blame__merge(struct blame *into, const struct blame *from)
{
	into->exists |= from->exists;
	TABLE_FOR_EACH(&from->shares, i)
		blame__add(into, table__key(&from->shares, i),
			   *(uint64_t *)table__value(&from->shares, i));
}

void blame__done(struct blame *blame)
{
	table__done(&blame->shares);
	*blame = (struct blame){};
}

static int compare_text(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "");
}

static int largest_first(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	int order = COMPARE(b->ns, a->ns) ?: compare_text(a->culprit.cause, b->culprit.cause);

	if (!order)
		order = compare_text(a->culprit.service, b->culprit.service);
	if (!order)
		order = compare_text(a->culprit.comm, b->culprit.comm);
	return order ?: COMPARE(a->culprit.tgid, b->culprit.tgid);
}

/* Adds to the share at `key`, which keeps a pid only while it is of one process. */
static void add_share(struct table *shares, struct culprit key, const struct share *part)
{
	struct share *share = table__insert(shares, &key, NULL);

	share->culprit = share->merged++ ? key : part->culprit;
	share->ns += part->ns;
}

/* A table of struct share, largest first. */
static struct table list_shares(const struct blame *blame, uint64_t other_ns)
{
	static const struct culprit other = { .cause = BLAME_OTHER };
	struct table shares = TABLE_OF(struct culprit, struct share);

	TABLE_FOR_EACH(&blame->shares, i) {
		const struct culprit *culprit = table__key(&blame->shares, i);
		const uint64_t *ns = table__value(&blame->shares, i);

		add_share(&shares, *culprit, &(struct share){ *culprit, .ns = *ns });
	}
	if (other_ns)
		add_share(&shares, other, &(struct share){ other, .ns = other_ns });
	table__sort(&shares, largest_first);
	return shares;
}

/* After the first `kept`, joins the processes of one service, and with by_comm of one name. */
static void join_shares(struct table *shares, size_t kept, bool by_comm)
{
	struct table joined = TABLE_OF(struct culprit, struct share);

	TABLE_FOR_EACH(shares, i) {
		const struct share *share = table__value(shares, i);
		struct culprit key = share->culprit;

		if (i >= kept) {
			key.tgid = 0;
			key.comm = by_comm ? key.comm : NULL;
		}
		add_share(&joined, key, share);
	}
	table__sort(&joined, largest_first);
	table__done(shares);
	*shares = joined;
}

static char *describe(const struct share *share)
{
	const struct culprit *culprit = &share->culprit;

	if (culprit->cause)
		return mem__printf("[%s]", culprit->cause);
	if (share->merged > 1)
		return mem__printf("%s (%zu processes)", culprit->comm, share->merged);
	if (!culprit->tgid)
		return mem__strdup(culprit->comm);
	return mem__printf("%s (%" PRIu64 ")", culprit->comm, culprit->tgid);
}

static void write_row(uint64_t ns, uint64_t sum_ns, const char *who, const char *service, FILE *out)
{
	struct quantity time = quantity__duration((double)ns);
	OWNED_MEM char *names = mem__printf("%-*s%s", service ? 32 : 0, who, service ? " " : "");
	OWNED_MEM char *text = mem__printf("%s%s", names, service ?: "");

	text__make_printable(text);
	fprintf(out, "%10s %*s  %s\n", quantity__share((double)ns, (double)sum_ns).text,
		strstr(time.text, "µ") ? 11 : 10, time.text, text);
}

void blame__write_text(const struct blame *blame, uint64_t sum_ns, FILE *out)
{
	if (!blame->exists || !sum_ns)
		return;

	struct table shares = list_shares(blame, sum_ns - blame->sum_ns);
	uint64_t rest_ns = sum_ns;
	size_t rows = 0;

	join_shares(&shares, 0, true);
	fprintf(out, "\n%10s %10s  %-32s %s\n", "share", "waited", "for", "service");
	for (; rows < MIN(shares.count, (size_t)TEXT_ROWS); rows++) {
		const struct share *share = table__value(&shares, rows);
		OWNED_MEM char *who = describe(share);

		if (rows && (double)share->ns < LEAST_TEXT_SHARE * (double)sum_ns)
			break;
		write_row(share->ns, sum_ns, who, share->culprit.service, out);
		rest_ns -= share->ns;
	}
	if (rows < shares.count) {
		OWNED_MEM char *who = mem__printf("[%zu more]", shares.count - rows);

		write_row(rest_ns, sum_ns, who, NULL, out);
	}
	table__done(&shares);
}

static size_t most_json_bytes(const char *text)
{
	size_t bytes = 0;

	for (; text && *text; text++)
		bytes += *text < ' ' || *text > '~' || strchr("\"\\<>&", *text) ? JSON_ESCAPE_BYTES
										: 1;
	return bytes;
}

static size_t count_fitting(const struct table *shares)
{
	size_t bytes = 0;

	TABLE_FOR_EACH(shares, i) {
		const struct culprit *culprit = table__key(shares, i);

		bytes += JSON_ENTRY_BYTES + most_json_bytes(culprit->cause) +
			 most_json_bytes(culprit->comm) + most_json_bytes(culprit->service);
		if (bytes > JSON_BYTES)
			return i;
	}
	return shares->count;
}

static void write_entry(const struct culprit *culprit, uint64_t ns, struct json *json)
{
	json__begin_object(json, NULL);
	if (culprit->cause) {
		json__string(json, "cause", culprit->cause);
	} else {
		json__string(json, "comm", culprit->comm);
		json__u64(json, "pid", culprit->tgid);
		json__string(json, "service", culprit->service);
	}
	json__u64(json, "ns", ns);
	json__end_object(json);
}

void blame__write_json(const struct blame *blame, uint64_t sum_ns, struct json *json)
{
	if (!blame->exists)
		return;

	struct table shares = list_shares(blame, 0);

	if (count_fitting(&shares) < shares.count)
		join_shares(&shares, JSON_PIDS_KEPT, true);
	json__begin_array(json, "blame");
	for (size_t i = 0, count = count_fitting(&shares); i < count; i++) {
		const struct share *share = table__value(&shares, i);

		write_entry(&share->culprit, share->ns, json);
		sum_ns -= share->ns;
	}
	if (sum_ns)
		write_entry(&(struct culprit){ .cause = BLAME_OTHER }, sum_ns, json);
	json__end_array(json);
	table__done(&shares);
}

void blame__add_metrics(const struct blame *blame, uint64_t sum_ns, const char *measure,
			const struct labels *group, const struct labels *fixed, struct prom *prom)
{
	if (!blame->exists)
		return;

	OWNED_MEM char *name = mem__printf("tracewell_%s_blame_seconds_total", measure);
	struct prom_metric *metric = prom__metric(
		prom, PROM_COUNTER, name, "Time waited, by its cause and the service to blame.");
	struct table shares = list_shares(blame, sum_ns - blame->sum_ns);
	struct pool strings = {};

	join_shares(&shares, 0, false);
	TABLE_FOR_EACH(&shares, i) {
		const struct share *share = table__value(&shares, i);
		struct labels labels = *group;

		labels__add(&labels, &strings, "cause", share->culprit.cause ?: "held");
		if (!share->culprit.cause)
			labels__add(&labels, &strings, "holder", share->culprit.service);
		prom_metric__add_fixed(metric, &labels, fixed, PROM_SECONDS(share->ns));
	}
	pool__done(&strings);
	table__done(&shares);
}

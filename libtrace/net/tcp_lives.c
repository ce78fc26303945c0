#include "libtrace/net/tcp_lives.h"

#include <bpf/bpf.h>
#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"

struct tcp_lives {
	struct tcp_lives_bpf bpf;
	struct events *events;
};

/* The programs still run, and may take one first. */
static int print_all(struct events *events, const struct bpf_map *map)
{
	int fd = bpf_map__fd(map), err = 0;
	struct tcp_life life;
	uint64_t key;

	while (!err && !bpf_map_get_next_key(fd, NULL, &key)) {
		bool was_read = !bpf_map_lookup_elem(fd, &key, &life);

		if (!bpf_map_delete_elem(fd, &key) && was_read)
			err = events__print(events, &life);
	}
	return err;
}

/* Of those that have ended and are not closed, any that no process holds was never accepted. */
static int print_the_rest(void *self)
{
	const struct tcp_lives *lives = self;
	const struct tcp_lives_bpf *bpf = &lives->bpf;
	bool has_unowned = !bpf_map_get_next_key(bpf_map__fd(bpf->unowned), NULL, &(uint64_t){ 0 });
	int err = has_unowned ? iterator__run(bpf->find_holders) : 0;

	if (err)
		return log_errno(err, "cannot look for sockets' owners");
	return events__drain(lives->events)
		       ?: print_all(lives->events,
				    bpf->config->only_targets ? bpf->closing : bpf->unowned);
}

void tcp_lives__new(struct session *session, struct tcp_lives_bpf bpf,
		    const struct events_plan *plan)
{
	static const struct part part = { .stopped = print_the_rest, .free = free };
	struct tcp_lives lives = { bpf, events__new(session, bpf.events, plan) };

	bpf.config->only_targets = targets__are_named(&session__options(session)->targets);
	if (!bpf.config->only_targets)
		bpf_map__set_max_entries(bpf.closing, 1);
	session__own(session, &part, mem__copy(&lives, sizeof(lives)));
}

static const char *name_ending(const struct tcp_life *life)
{
	static const char *const names[] = { [ENDING_CLOSED] = "closed",
					     [ENDING_PEER_CLOSED] = "peer-closed",
					     [ENDING_ABORTED] = "aborted",
					     [ENDING_ERROR] = "error",
					     [ENDING_UNDER_WAY] = "closing" };

	switch (-life->result) {
	case ECONNRESET:
	case EPIPE: /* a reset after the peer's FIN */
		return "reset";
	case ECONNREFUSED:
		return "refused";
	case ETIMEDOUT:
		return "timeout";
	case EHOSTUNREACH:
	case ENETUNREACH:
		return "unreachable";
	case ECONNABORTED:
		return "aborted";
	default:
		return names[life->ending];
	}
}

static void print_ending(const struct cell *cell, FILE *out)
{
	cell__print(cell, name_ending(cell->row), out);
}

static void write_ending(const struct cell *cell, struct json *json)
{
	json__string(json, cell->column->key, name_ending(cell->row));
}

static void print_kilobytes(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*" PRIu64, cell->width, cell__number(cell) / 1024);
}

const struct cell_type cell__tcp_ending = { .print = print_ending, .write = write_ending };
const struct cell_type cell__kilobytes = { .print = print_kilobytes };

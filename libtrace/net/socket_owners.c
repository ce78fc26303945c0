#include "libtrace/net/socket_owners.h"

#include <bpf/bpf.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/timens.h"

#define REST_PER_SWEEP 50
/* A question is timed just before it can be seen, so a sweep does not vouch for the very latest. */
#define QUESTION_MARGIN_NS (100 * NSEC_PER_USEC)

int socket_owners__sweep(struct socket_owners *owners, bool urgent)
{
	uint64_t now_ns = timens__kernel_now_ns();
	uint64_t asked_ns = owners->bpf.sweeps->asked_ns;

	if (!asked_ns || asked_ns < owners->bpf.sweeps->swept_ns) {
		owners->answered_ns = now_ns;
		return 0;
	}
	if (!urgent && now_ns < owners->rest_until_ns)
		return 0;

	uint64_t cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	int err = iterator__run(owners->bpf.sweep);

	if (err)
		return log_errno(err, "cannot look for sockets' owners");
	cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	owners->bpf.sweeps->swept_ns = now_ns - QUESTION_MARGIN_NS;
	owners->answered_ns = now_ns;
	owners->rest_until_ns = now_ns + cpu_ns * REST_PER_SWEEP;
	return 0;
}

bool socket_owners__settle(const struct socket_owners *owners, const struct socket_id *socket,
			   uint64_t time_ns, struct socket_owner *owner)
{
	struct socket_owner answer;

	if (owner->is_settled)
		return true;
	if (time_ns > owners->answered_ns)
		return false;
	if (!bpf_map_lookup_elem(bpf_map__fd(owners->bpf.answers), socket, &answer))
		*owner = answer;
	owner->is_settled = true;
	return true;
}

static void print_pid(const struct cell *cell, FILE *out)
{
	const struct socket_owner *owner = cell->field;

	if (owner->tgid)
		fprintf(out, "%*u", cell->width, owner->tgid);
	else
		cell__print(cell, "-", out);
}

static void print_comm(const struct cell *cell, FILE *out)
{
	struct socket_owner owner = *(const struct socket_owner *)cell->field;

	text__make_printable(owner.comm);
	cell__print(cell, owner.tgid ? owner.comm : "-", out);
}

const struct cell_type cell__owner_pid = { .print = print_pid };
const struct cell_type cell__owner_comm = { .print = print_comm };

#include "libtrace/net/socket_owners.h"

#include <bpf/bpf.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/kern/object.h"
#include "libtrace/sys/timens.h"

#define REST_PER_SWEEP 50
/* A question is timed just before it can be seen, so a sweep does not vouch for the very latest. */
#define QUESTION_MARGIN_NS (100 * NSEC_PER_USEC)

struct socket_owners {
	const struct bpf_object *object;
	volatile struct owner_sweeps *sweeps;
	int answers_fd;
	uint64_t rest_until_ns;
	uint64_t answered_ns; /* no question was open at this time */
};

struct socket_owners *socket_owners__new(const struct bpf_object *object)
{
	struct socket_owners *owners = MEM_NEW(struct socket_owners);

	owners->object = object;
	owners->sweeps = OBJECT_GLOBAL(object, struct owner_sweeps, "owner_sweeps");
	owners->answers_fd = object__map_fd(object, "owner_answers");
	return owners;
}

void socket_owners__free(struct socket_owners *owners)
{
	free(owners);
}

int socket_owners__sweep(struct socket_owners *owners, bool urgent)
{
	uint64_t now_ns = timens__kernel_now_ns();
	uint64_t asked_ns = owners->sweeps->asked_ns;

	if (!asked_ns || asked_ns < owners->sweeps->swept_ns) {
		owners->answered_ns = now_ns;
		return 0;
	}
	if (!urgent && now_ns < owners->rest_until_ns)
		return 0;

	uint64_t cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	int err = iterator__run(owners->object, "owner_sweep");

	if (err)
		return log_errno(err, "cannot look for sockets' owners");
	cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	owners->sweeps->swept_ns = now_ns - QUESTION_MARGIN_NS;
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
	if (!bpf_map_lookup_elem(owners->answers_fd, socket, &answer))
		*owner = answer;
	owner->is_settled = true;
	return true;
}

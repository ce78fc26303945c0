#include "libtrace/net/failed_sends.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/features.h"
#include "libtrace/net/flow.h"
#include "libtrace/sys/counters.h"

#define SENDER "__tcp_retransmit_skb"
#define OWN_NETNS "/proc/self/ns/net"

struct failed_sends {
	struct session *session;
	struct failed_sends_bpf bpf;
	char *netns_path;
	ino_t netns;
	bool is_elsewhere;

	pthread_mutex_t lock; /* for the rest, since the check can end on any thread */
	double counted;	      /* by the kernel, at the latest reading; NaN if unknown */
	uint64_t seen_before, missed;
	bool is_checking;
};

/* A program that cannot load would take the rest of its object with it. */
static bool can_load_fexit(void)
{
	const struct bpf_insn nothing[] = {
		{ BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = 0 },
		{ BPF_JMP | BPF_EXIT, .imm = 0 },
	};

	if (btf_file__path() || !features__types())
		return false;

	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT,
		    .attach_btf_id = btf_index__find(features__types(), SENDER, BTF_KIND_FUNC));
	OWNED_FD int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "Dual BSD/GPL", nothing,
					ARRAY_SIZE(nothing), &options);

	return fd >= 0;
}

static bool attach_kprobes(const struct failed_sends *sends, const char *function)
{
	const struct failed_sends_bpf *bpf = &sends->bpf;

	return bpf_program__autoload(bpf->on_entry) &&
	       !session__keep_link(sends->session,
				   bpf_program__attach_kprobe(bpf->on_entry, false, function)) &&
	       !session__keep_link(sends->session,
				   bpf_program__attach_kprobe(bpf->on_return, true, function));
}

static bool attach_fexit(const struct failed_sends *sends)
{
	return bpf_program__autoload(sends->bpf.on_exit) &&
	       !session__keep_link(sends->session, bpf_program__attach_trace(sends->bpf.on_exit));
}

/*
 * Where the compiler has split the function, callers enter its second part, which BTF does not
 * list. Trying that name is far quicker than reading kallsyms, and the check covers any other.
 */
static int on_attached(void *self)
{
	struct failed_sends *sends = self;

	if (!sends->bpf.config->has_error_argument && !attach_kprobes(sends, SENDER ".part.0") &&
	    !attach_fexit(sends) && !attach_kprobes(sends, SENDER))
		log_warn("failed sends cannot be seen, and are in no total: "
			 "that needs fexit, or kprobes and perf events (see --check)");
	return 0;
}

static void *read_count_here(void *self)
{
	OWNED_COUNTERS struct counters counters = {};

	counters__read(&counters, AT_FDCWD, "/proc/thread-self/net/netstat", COUNTERS_PAIRED);
	((struct failed_sends *)self)->counted =
		counters__value(&counters, "TcpExtTCPRetransFail", 0);
	return NULL;
}

/* Holding the namespace between readings would keep a deleted one's devices alive. */
static void *read_count_elsewhere(void *self)
{
	struct failed_sends *sends = self;
	OWNED_FD int fd = netns__open(sends->netns_path);
	struct stat status;

	if (fd >= 0 && !fstat(fd, &status) && status.st_ino == sends->netns &&
	    !setns(fd, CLONE_NEWNET))
		read_count_here(sends);
	return NULL;
}

static double read_count(struct failed_sends *sends)
{
	pthread_t visitor;

	sends->counted = NAN;
	if (!sends->is_elsewhere)
		read_count_here(sends);
	else if (!pthread_create(&visitor, NULL, read_count_elsewhere, sends))
		pthread_join(visitor, NULL);
	return sends->counted;
}

/* The probes' count is read first here and last at the end, so that its span is the longer. */
static int begin_check(void *self)
{
	struct failed_sends *sends = self;

	pthread_mutex_lock(&sends->lock);
	sends->seen_before = *sends->bpf.seen;
	sends->is_checking = !isnan(read_count(sends));
	pthread_mutex_unlock(&sends->lock);
	return 0;
}

static void end_check(void *self)
{
	struct failed_sends *sends = self;

	pthread_mutex_lock(&sends->lock);
	if (sends->is_checking) {
		double before = sends->counted;
		double counted = read_count(sends) - before;
		double seen = (double)(*sends->bpf.seen - sends->seen_before);

		sends->missed = counted > seen ? (uint64_t)(counted - seen) : 0;
		sends->is_checking = false;
	}
	pthread_mutex_unlock(&sends->lock);
}

uint64_t failed_sends__missed(struct failed_sends *sends)
{
	if (!session__is_last_report(sends->session))
		return 0;
	end_check(sends);
	return sends->missed;
}

static void on_free(void *self)
{
	free(((struct failed_sends *)self)->netns_path);
	free(self);
}

static ino_t inode_of(const char *path)
{
	struct stat status;

	return stat(path, &status) ? 0 : status.st_ino;
}

static void load_for_hand(struct bpf_program *program, bool is_loaded)
{
	bpf_program__set_autoload(program, is_loaded);
	bpf_program__set_autoattach(program, false);
}

struct failed_sends *failed_sends__new(struct session *session, struct failed_sends_bpf bpf,
				       const char *netns_path)
{
	static const struct part part = { .attached = on_attached,
					  .started = begin_check,
					  .detach = end_check,
					  .free = on_free };
	bool needs_probe = features__tracepoint_arguments("tcp_retransmit_skb") <= 2;
	bool may_use_kprobes = needs_probe && features__has_kprobes();
	struct failed_sends *sends = MEM_NEW(struct failed_sends);

	*sends = (struct failed_sends){ .session = session,
					.bpf = bpf,
					.netns_path = mem__strdup(netns_path ?: OWN_NETNS),
					.lock = PTHREAD_MUTEX_INITIALIZER };
	sends->netns = inode_of(sends->netns_path);
	sends->is_elsewhere = sends->netns != inode_of(OWN_NETNS);
	bpf.config->checked_netns = (uint32_t)sends->netns;
	bpf.config->has_error_argument = !needs_probe;
	load_for_hand(bpf.on_exit, needs_probe && can_load_fexit());
	load_for_hand(bpf.on_entry, may_use_kprobes);
	load_for_hand(bpf.on_return, may_use_kprobes);
	bpf_map__set_autocreate(bpf.calls, may_use_kprobes);
	return session__own(session, &part, sends);
}

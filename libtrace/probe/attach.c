#include "libtrace/probe/attach.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>

#include "bpf/abi/arch.h"
#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/object.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/kern/signals.h"
#include "libtrace/probe/site_stub.h"
#include "libtrace/probe/support.h"
#include "libtrace/probe/uprobe_events.h"

/* Bits of perf_event_attr.config, as /sys/bus/event_source/devices/uprobe/format gives them. */
#define PERF_RETURN_PROBE 1ULL
#define PERF_SEMAPHORE_SHIFT 32
/* The kernel's own "not supported", which has no name outside it. */
#define ENOTSUPP 524
#define LANDING_PAD_BYTES 4
#define PROGRESS_PERIOD_NS (500 * NSEC_PER_MSEC)
/* A process stays probed while one of these lives, should its main thread exit. */
#define MAX_TICKETS_OF_PROCESS 8
/* Of links that are closed again at once. */
#define TRIAL_OWNER UINT64_MAX

struct placement {
	const struct probe_point *point;
	uint32_t site;
	bool is_refused;
};

struct attaching {
	struct probe_links *links;
	const struct probe_plan *plan;
	const struct probe_side *side;
	const struct bpf_object *object;
	struct attach_request request;
	enum attach_method method;
	int idle_program_fd; /* if above 0, it takes the place of the real one */
	size_t total, settled, failures;
	uint64_t progress_due_ns;
	int first_err;
	const char *first_failed;
};

static const char *program_name(enum attach_method method, const struct probe_plan *plan,
				const struct probe_side *side)
{
	bool is_end = side != plan->sides;

	switch (method) {
	case ATTACH_PERF:
	case ATTACH_SHARED:
		return "probe_perf";
	case ATTACH_KPROBES:
		return "probe_kprobes";
	case ATTACH_UPROBES:
		return "probe_uprobes";
	case ATTACH_TRAMPOLINE:
		return side->is_return ? "probe_fexit"
		       : is_end	       ? "probe_fentry_end"
				       : "probe_fentry";
	case ATTACH_RAW:
		return is_end ? "probe_raw_end" : "probe_raw";
	default:
		return "probe_tracepoint";
	}
}

static struct bpf_program *find_program(const struct bpf_object *object, const char *name)
{
	return bpf_object__find_program_by_name(object, name);
}

int probe_links__choose_programs(const struct probe_plan *plan, const struct bpf_object *object)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		if (strncmp(bpf_program__name(program), "probe_", strlen("probe_")) == 0) {
			bpf_program__set_autoload(program, false);
			bpf_program__set_autoattach(program, false);
		}
	}
	bpf_program__set_expected_attach_type(find_program(object, "probe_uprobes"),
					      (enum bpf_attach_type)ATTACH_TYPE_UPROBES);
	for (const struct probe_side *side = plan->sides; side < plan->sides + plan->side_count;
	     side++) {
		const char *symbol = side->places->items[0].symbol;

		program = find_program(object, program_name(side->method, plan, side));
		bpf_program__set_autoload(program, true);
		if (side->method == ATTACH_KPROBES)
			object__enable_program(object, "probe_perf", true);
		if (side->method == ATTACH_TRAMPOLINE &&
		    bpf_program__set_attach_target(program, 0, symbol))
			return log_errno(-errno, "cannot find %s in the kernel's BTF", symbol);
	}
	return 0;
}

static int program_fd(const struct attaching *job, enum attach_method method)
{
	return bpf_program__fd(
		find_program(job->object, program_name(method, job->plan, job->side)));
}

int probe_plan__store_sites(const struct probe_plan *plan, const struct bpf_object *object,
			    size_t first)
{
	int sites_fd = object__map_fd(object, "probe_sites");

	for (uint32_t i = first; i < plan->sites.count; i++) {
		if (bpf_map_update_elem(sites_fd, &i, &plan->sites.items[i], BPF_ANY))
			return log_errno(-errno, "cannot store the probes");
	}
	return 0;
}

static uint32_t process_of(const struct attaching *job, const struct probe_point *point)
{
	return job->request.tgid ?: point->tgid;
}

static int keep(struct attaching *job, int fd)
{
	return probe_links__keep(job->links, job->request.owner, fd);
}

/* The very file that was read, whatever has since happened to its name. */
static const char *path_of(const struct binary *binary, char path[static 32])
{
	const struct guarded_file *file = elf_file__source(binary->elf);

	snprintf(path, 32, "/proc/self/fd/%d", file ? guarded_file__fd(file) : -1);
	return path;
}

static int open_perf_event(const struct attaching *job, const struct probe_point *point)
{
	const struct probe_side *side = job->side;
	struct perf_event_attr event = { .size = sizeof(event) };
	char path[32];
	int number;

	if (side->method == ATTACH_TRACEPOINT) {
		event.type = PERF_TYPE_TRACEPOINT;
		event.config = number = probe_points__tracepoint_id(side->points, point);
	} else if (point->binary) {
		event.type = number = support__perf_type("uprobe");
		event.config = point->semaphore_offset << PERF_SEMAPHORE_SHIFT;
		event.uprobe_path = (uintptr_t)path_of(point->binary, path);
		event.probe_offset = point->offset;
	} else {
		/* An address tells apart static functions of one name. */
		event.type = number = support__perf_type("kprobe");
		event.config = side->is_return ? PERF_RETURN_PROBE : 0;
		event.kprobe_func = point->address ? 0 : (uintptr_t)point->symbol;
		event.kprobe_addr = point->address;
	}
	return number < 0 ? number : support__open_perf_event(&event, process_of(job, point));
}

static int load_stub(struct attaching *job, enum attach_method method, uint32_t site)
{
	bool is_tracepoint = method == ATTACH_TRACEPOINT;
	int *target_fd = &job->links->stub_target_fds[is_tracepoint];

	if (*target_fd <= 0)
		*target_fd = site_stub__new_target(program_fd(job, method));
	if (*target_fd < 0)
		return *target_fd;
	return site_stub__load(is_tracepoint ? BPF_PROG_TYPE_TRACEPOINT : BPF_PROG_TYPE_KPROBE,
			       object__map_fd(job->object, "probe_stub_site"), site, *target_fd);
}

/* Takes a perf event's descriptor, or a negative errno. */
static int attach_to_event(struct attaching *job, int event_fd, uint32_t site)
{
	enum attach_method method =
		job->method == ATTACH_TRACEPOINT ? ATTACH_TRACEPOINT : ATTACH_PERF;
	OWNED_FD int event = event_fd;

	if (event < 0)
		return event;
	if (job->plan->config.has_cookies) {
		LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = site);

		return keep(job, bpf_link_create(program_fd(job, method), event, BPF_PERF_EVENT,
						 &options));
	}

	/* With no stub the program reads site 0, which is right if there is no other. */
	bool needs_stub = job->plan->site_room > 1;
	OWNED_FD int stub = needs_stub ? load_stub(job, method, site) : -1;

	if (needs_stub && stub < 0)
		return stub;
	if (ioctl(event, PERF_EVENT_IOC_SET_BPF, needs_stub ? stub : program_fd(job, method)))
		return -errno;
	return keep(job, TAKE_FD(event));
}

static int open_tickets(struct attaching *job, int id, uint32_t tgid)
{
	OWNED_VEC struct id_list threads = binary__list_threads(tgid);
	int err = tgid ? -ESRCH : keep(job, uprobe_event__open_ticket(id, 0, TICKET_OWN));

	for (size_t i = 0; i < MIN(threads.ids.count, MAX_TICKETS_OF_PROCESS); i++) {
		int own_err =
			keep(job, uprobe_event__open_ticket(id, threads.ids.items[i], TICKET_OWN));

		err = err ? own_err : 0;
	}
	return err;
}

/* Returns the next event's number, or 0 with errno. */
static uint32_t begin_shared_event(struct probe_links *links)
{
	links->events = links->events ?: uprobe_events__new();
	return links->events ? uprobe_events__begin(links->events) : 0;
}

static uint32_t cookie_of(uint32_t event)
{
	return PROBE_SHARED_EVENT | event << PROBE_PAGE_BITS;
}

static int store_place(const struct attaching *job, uint32_t event, uint64_t address, uint32_t site)
{
	uint32_t place = cookie_of(event) | address % (1 << PROBE_PAGE_BITS);

	return bpf_map_update_elem(object__map_fd(job->object, "probe_places"), &place, &site,
				   BPF_ANY);
}

/* The offsets must differ within a page, since that is how the program tells them apart. */
static int attach_shared(struct attaching *job, const struct uprobe_set *set)
{
	struct probe_links *links = job->links;
	uint32_t event = begin_shared_event(links);

	if (!event)
		return -errno;

	int id = uprobe_events__define(links->events, set->path, set->offsets,
				       set->semaphore_offsets, set->count);
	int err =
		id < 0 ? id
		       : attach_to_event(job, uprobe_event__hold(id, set->path), cookie_of(event));

	for (size_t i = 0; !err && i < set->count; i++)
		err = store_place(job, event, set->offsets[i], set->cookies[i]);
	if (err || !job->request.ret_events)
		return err ?: open_tickets(job, id, set->tgid);
	VEC_PUSH(job->request.ret_events, (struct shared_event){ id, event });
	return 0;
}

/* Points of the same file and process, or of the kernel, in one link. */
static int attach_together(struct attaching *job, const struct placement *run, size_t run_length)
{
	OWNED_MEM uint64_t *places = mem__alloc(run_length, 3 * sizeof(uint64_t));
	uint64_t *semaphores = places + run_length, *cookies = semaphores + run_length;
	const struct binary *binary = run->point->binary;
	int program =
		job->idle_program_fd > 0 ? job->idle_program_fd : program_fd(job, job->method);
	uint32_t count = 0;
	char path[32];

	for (const struct placement *each = run; each < run + run_length; each++) {
		places[count] = binary ? each->point->offset : each->point->address;
		semaphores[count] = each->point->semaphore_offset;
		cookies[count] = each->site;
		count += !each->is_refused;
	}
	if (!count)
		return 0;
	if (binary) {
		struct uprobe_set set = { .path = path_of(binary, path),
					  .offsets = places,
					  .semaphore_offsets = semaphores,
					  .cookies = cookies,
					  .count = count,
					  .tgid = process_of(job, run->point) };

		return job->method == ATTACH_SHARED ? attach_shared(job, &set)
						    : keep(job, uprobe_set__attach(&set, program));
	}

	LIBBPF_OPTS(bpf_link_create_opts, options, .kprobe_multi.cnt = count,
		    .kprobe_multi.addrs = (const void *)places,
		    .kprobe_multi.cookies = (const void *)cookies);

	return keep(job, bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options));
}

static int attach_alone(struct attaching *job, const struct placement *placement)
{
	enum attach_method method = job->method;

	if (method == ATTACH_RAW || method == ATTACH_TRAMPOLINE)
		return keep(job, bpf_raw_tracepoint_open(
					 method == ATTACH_RAW ? placement->point->symbol : NULL,
					 program_fd(job, method)));
	return attach_to_event(job, open_perf_event(job, placement->point), placement->site);
}

/* Counts points as done, and returns whether to go on. */
static bool advance(struct attaching *job, size_t count)
{
	uint64_t now_ns = clock__monotonic_ns();

	job->settled += count;
	if (now_ns >= job->progress_due_ns) {
		log_progress("attaching probes: %zu of %zu", job->settled, job->total);
		job->progress_due_ns = now_ns + PROGRESS_PERIOD_NS;
	}
	return !signals__received() && !job->links->is_detached;
}

static void note_failure(struct attaching *job, const struct placement *placement, int err)
{
	log_debug("cannot probe %s: %s", placement->point->name, strerror(-err));
	if (!job->failures++) {
		job->first_err = err;
		job->first_failed = placement->point->name;
	}
}

static bool may_be_one_points_fault(int err)
{
	return err != -EPERM && err != -EACCES && err != -ESRCH && err != -EMFILE &&
	       err != -ECANCELED;
}

/* One point that the kernel refuses spoils a whole link, so a run that fails is halved. */
static void bisect(struct attaching *job, struct placement *run, size_t count, int err)
{
	if (err && count > 1 && may_be_one_points_fault(err)) {
		size_t half = count / 2;

		if (advance(job, 0))
			bisect(job, run, half, attach_together(job, run, half));
		if (advance(job, 0))
			bisect(job, run + half, count - half,
			       attach_together(job, run + half, count - half));
		return;
	}
	for (size_t i = 0; err && i < count; i++) {
		run[i].is_refused = true;
		if (job->method != ATTACH_KPROBES)
			note_failure(job, &run[i], err);
	}
	advance(job, count);
}

/* ftrace removes its links one at a time, so what it accepts is put back into a single one. */
static void attach_kprobes(struct attaching *job, struct placement *run, size_t count)
{
	int err = attach_together(job, run, count);

	if (!err)
		return;
	job->request.owner = TRIAL_OWNER;
	bisect(job, run, count, err);
	job->request.owner = 0;
	probe_links__release(job->links, TRIAL_OWNER);
	err = advance(job, 0) ? attach_together(job, run, count) : 0;
	job->settled = 0;
	for (size_t i = 0; i < count && advance(job, 1); i++) {
		int own_err = err || run[i].is_refused ? attach_alone(job, &run[i]) : 0;

		if (own_err)
			note_failure(job, &run[i], own_err);
	}
}

/* A definition goes by name, so it cannot tell static functions of one name apart. */
static bool has_namesake(const struct attaching *job, const struct probe_point *point)
{
	VEC_FOR_EACH(job->side->places, other) {
		if (other != point && other->symbol == point->symbol)
			return true;
	}
	return false;
}

static void attach_shared_kprobes(struct attaching *job, struct placement *run, size_t count)
{
	OWNED_MEM const char **symbols = mem__alloc(count, sizeof(*symbols));
	uint32_t event = begin_shared_event(job->links);

	for (size_t i = 0; i < count; i++) {
		if (run[i].point->address && !has_namesake(job, run[i].point))
			symbols[i] = run[i].point->symbol;
	}

	int id = event ? uprobe_events__define_kprobes(job->links->events, symbols, count) : -errno;
	int err = MIN(id, 0);

	/* x86 shows the address after the breakpoint, which may itself follow an endbr64. */
	for (size_t i = 0; !err && i < count; i++) {
		uint64_t address = run[i].point->address + ARCH_X86_64;

		err = store_place(job, event, address, run[i].site)
			      ?: store_place(job, event, address + LANDING_PAD_BYTES, run[i].site);
	}
	err = err
		      ?: attach_to_event(job, uprobe_event__open_ticket(id, 0, TICKET_OWN),
					 cookie_of(event));
	for (size_t i = 0; i < count && advance(job, 1); i++) {
		int own_err = err || !symbols[i] ? attach_alone(job, &run[i]) : 0;

		if (own_err)
			note_failure(job, &run[i], own_err);
	}
}

/* Moves to the front as many as can share an event, and returns their number. */
static size_t gather_distinct(struct placement *run, size_t count)
{
	bool is_taken[1 << PROBE_PAGE_BITS] = {};
	size_t gathered = 0;

	for (size_t i = 0; i < count; i++) {
		struct placement placement = run[i];
		const struct probe_point *point = placement.point;
		uint64_t place = point->binary ? point->offset : point->address;
		bool *slot = &is_taken[place % ARRAY_SIZE(is_taken)];
		bool *second =
			point->binary
				? slot
				: &is_taken[(place + LANDING_PAD_BYTES) % ARRAY_SIZE(is_taken)];

		if (*slot || *second)
			continue;
		*slot = *second = true;
		run[i] = run[gathered];
		run[gathered++] = placement;
	}
	return gathered;
}

/* Takes the next of a run of points in one file, or in the kernel. Returns how many it took. */
static size_t attach_some(struct attaching *job, struct placement *run, size_t count)
{
	if (job->method == ATTACH_KPROBES) {
		attach_kprobes(job, run, count);
		return count;
	}
	if (job->method == ATTACH_SHARED && !run->point->binary) {
		count = gather_distinct(run, count);
		attach_shared_kprobes(job, run, count);
		return count;
	}
	if (job->method == ATTACH_SHARED || job->method == ATTACH_UPROBES) {
		count = job->method == ATTACH_SHARED ? gather_distinct(run, count) : count;
		bisect(job, run, count, attach_together(job, run, count));
		return count;
	}

	int err = attach_alone(job, run);

	if (err)
		note_failure(job, run, err);
	advance(job, 1);
	return 1;
}

static int report_failures(const struct attaching *job)
{
	size_t count = job->total;
	int err = job->first_err;
	bool is_user_probe = job->side->places->items[0].binary;
	const char *reason = err == -ENOTSUPP || err == -EINVAL
				     ? "the kernel does not allow a probe there"
				     : strerror(-err);

	if (err == -ESRCH && job->request.tgid)
		return err;
	if (job->failures < count) {
		if (job->request.is_repeated)
			return 0;
		log_warn("%zu of %zu probes are left out, such as %s: %s; -v lists them",
			 job->failures, count, job->first_failed, reason);
		return 0;
	}
	if ((err == -EACCES || err == -EPERM) && !privileges__have(CAP_SYS_ADMIN) &&
	    (is_user_probe || !privileges__perf_is_closed()))
		return log_error(err, "cannot probe %s without CAP_SYS_ADMIN; run as root",
				 job->first_failed);
	if (privileges__explain_perf(err, "attach the probes"))
		return err;
	return log_error(-EIO, "cannot probe %s: %s; try another, from --list", job->first_failed,
			 reason);
}

static bool has_place(const struct probe_point *point)
{
	return !point->is_exit || point->offset;
}

static int attach_side(struct attaching *job)
{
	const struct probe_side *side = job->side;
	OWNED_MEM struct placement *all = mem__alloc(side->places->count, sizeof(*all));

	for (size_t i = 0; i < side->sites.count; i++) {
		const struct probe_point *point = &side->places->items[i];

		if (has_place(point) && (job->request.binary ? point->binary == job->request.binary
							     : !side->points->follows))
			all[job->total++] =
				(struct placement){ point, side->sites.items[i], false };
	}
	job->progress_due_ns = clock__monotonic_ns() + PROGRESS_PERIOD_NS;
	for (size_t first = 0, end = 0; first < job->total && advance(job, 0);) {
		while (end < job->total && all[end].point->binary == all[first].point->binary)
			end++;
		first += attach_some(job, all + first, end - first);
	}
	log_progress_clear();
	/* The session finds for itself that the run is over. */
	return job->failures && !job->idle_program_fd && advance(job, 0) ? report_failures(job) : 0;
}

int probe_links__attach_file(struct probe_links *links, const struct probe_plan *plan,
			     const struct bpf_object *object, const struct attach_request *request)
{
	/*
	 * Ends first, so that no start lacks its end. Where an entry is also an exit, the kernel
	 * runs the later probe first.
	 */
	for (size_t i = plan->side_count; i--;) {
		const struct probe_side *side = &plan->sides[i];
		struct attaching job = {
			links, plan, side, object, *request, .method = side->method
		};
		int err = attach_side(&job);

		if (err)
			return err;
		if (i == 0 && !links->attached)
			links->attached = job.total - job.failures;
	}
	return 0;
}

int probe_links__attach(struct probe_links *links, const struct probe_plan *plan,
			const struct bpf_object *object)
{
	return probe_links__attach_file(links, plan, object, &(struct attach_request){});
}

void probe_links__remove_events(struct probe_links *links, const struct bpf_object *object,
				uint64_t owner, struct event_ids *events)
{
	int places_fd = object__map_fd(object, "probe_places");

	probe_links__release(links, owner);
	VEC_FOR_EACH(events, event) {
		uprobe_events__remove(links->events, event->number);
		for (uint32_t low = 0; low < 1 << PROBE_PAGE_BITS; low++)
			bpf_map_delete_elem(places_fd,
					    &(uint32_t){ cookie_of(event->number) | low });
	}
	VEC_DONE(events);
}

/* Removing any link makes the kernel take its breakpoints out of whoever has no other. */
void probe_links__sweep(struct probe_links *links, const struct probe_plan *plan,
			const struct bpf_object *object)
{
	OWNED_FD int program = uprobe_set__load_idle_program();

	for (size_t i = 0; program > 0 && i < plan->side_count; i++) {
		if (plan->sides[i].method == ATTACH_UPROBES)
			attach_side(&(struct attaching){
				links, plan, &plan->sides[i], object, .request.owner = TRIAL_OWNER,
				.method = ATTACH_UPROBES, .idle_program_fd = program });
	}
	probe_links__release(links, TRIAL_OWNER);
}

int probe_links__attach_return(struct probe_links *links, const struct probe_plan *plan,
			       const struct bpf_object *object, struct probe_point point,
			       uint32_t site)
{
	const struct probe_side *side = &plan->sides[1];
	struct attaching job = {
		links, plan, side, object, .request.owner = point.tgid, .method = side->method
	};
	struct placement placement = { &point, site, false };

	return job.method == ATTACH_UPROBES ? attach_together(&job, &placement, 1)
					    : attach_alone(&job, &placement);
}

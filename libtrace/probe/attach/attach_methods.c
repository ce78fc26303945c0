#include "libtrace/probe/attach/attach_methods.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/mem.h"
#include "libtrace/probe/kernel/site_stub.h"
#include "libtrace/probe/kernel/support.h"
#include "libtrace/probe/kernel/uprobe_events.h"

/* Bits of perf_event_attr.config, as /sys/bus/event_source/devices/uprobe/format gives them. */
#define PERF_RETURN_PROBE 1ULL
#define PERF_SEMAPHORE_SHIFT 32
/* A process stays probed while one of these lives, should its main thread exit. */
#define MAX_TICKETS_OF_PROCESS 8

struct bpf_program *attacher__program(const struct attacher *attacher,
				      const struct probe_side *side, enum attach_method method)
{
	struct bpf_program *const *programs = attacher->bpf.programs[method];

	return programs[side->is_return ? 2 : side != attacher->plan->sides] ?: programs[0];
}

static int program_fd(const struct attaching *job, enum attach_method method)
{
	return bpf_program__fd(attacher__program(job->attacher, job->side, method));
}

static uint32_t process_of(const struct attaching *job, const struct probe_point *point)
{
	return job->request.tgid ?: point->tgid;
}

static int keep(struct attaching *job, int fd)
{
	return probe_links__keep(&job->attacher->links, job->request.owner, fd);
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
	int *target_fd = &job->attacher->stub_target_fds[is_tracepoint];

	if (*target_fd <= 0)
		*target_fd = site_stub__new_target(program_fd(job, method));
	if (*target_fd < 0)
		return *target_fd;
	return site_stub__load(is_tracepoint ? BPF_PROG_TYPE_TRACEPOINT : BPF_PROG_TYPE_KPROBE,
			       bpf_map__fd(job->attacher->bpf.stub_site), site, *target_fd);
}

/* Takes a perf event's descriptor, or a negative errno. */
static int attach_to_event(struct attaching *job, int event_fd, uint32_t site)
{
	enum attach_method method =
		job->side->method == ATTACH_TRACEPOINT ? ATTACH_TRACEPOINT : ATTACH_PERF;
	OWNED_FD int event = event_fd;

	if (event < 0)
		return event;
	if (job->attacher->plan->config.has_cookies) {
		LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = site);

		return keep(job, bpf_link_create(program_fd(job, method), event, BPF_PERF_EVENT,
						 &options));
	}

	/* With no stub the program reads site 0, which is right if there is no other. */
	bool needs_stub = job->attacher->plan->site_room > 1;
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
static uint32_t begin_shared_event(struct attacher *attacher)
{
	attacher->events = attacher->events ?: uprobe_events__new();
	return attacher->events ? uprobe_events__begin(attacher->events) : 0;
}

static uint32_t cookie_of(uint32_t event)
{
	return PROBE_SHARED_EVENT | event << PROBE_PAGE_BITS;
}

static int store_place(const struct attaching *job, uint32_t event, uint64_t address, uint32_t site)
{
	uint32_t place = cookie_of(event) | address % (1 << PROBE_PAGE_BITS);

	return bpf_map_update_elem(bpf_map__fd(job->attacher->bpf.places), &place, &site, BPF_ANY);
}

/* The offsets must differ within a page, since that is how the program tells them apart. */
static int attach_shared(struct attaching *job, const struct uprobe_set *set)
{
	uint32_t event = begin_shared_event(job->attacher);

	if (!event)
		return -errno;

	int id = uprobe_events__define(job->attacher->events, set->path, set->offsets,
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

int attaching__together(struct attaching *job, const struct placement *run, size_t run_length)
{
	OWNED_MEM uint64_t *places = mem__alloc(run_length, 3 * sizeof(uint64_t));
	uint64_t *semaphores = places + run_length, *cookies = semaphores + run_length;
	const struct binary *binary = run->point->binary;
	int program = job->idle_program_fd > 0 ? job->idle_program_fd
					       : program_fd(job, job->side->method);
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

		return job->side->method == ATTACH_SHARED
			       ? attach_shared(job, &set)
			       : keep(job, uprobe_set__attach(&set, program));
	}

	LIBBPF_OPTS(bpf_link_create_opts, options, .kprobe_multi.cnt = count,
		    .kprobe_multi.addrs = (const void *)places,
		    .kprobe_multi.cookies = (const void *)cookies);

	return keep(job, bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options));
}

int attaching__alone(struct attaching *job, const struct placement *placement)
{
	enum attach_method method = job->side->method;

	if (method == ATTACH_RAW || method == ATTACH_TRAMPOLINE)
		return keep(job, bpf_raw_tracepoint_open(
					 method == ATTACH_RAW ? placement->point->symbol : NULL,
					 program_fd(job, method)));
	return attach_to_event(job, open_perf_event(job, placement->point), placement->site);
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

void attaching__share_kprobes(struct attaching *job, struct placement *run, size_t count)
{
	OWNED_MEM const char **symbols = mem__alloc(count, sizeof(*symbols));
	uint32_t event = begin_shared_event(job->attacher);

	for (size_t i = 0; i < count; i++) {
		if (run[i].point->address && !has_namesake(job, run[i].point))
			symbols[i] = run[i].point->symbol;
	}

	int id = event ? uprobe_events__define_kprobes(job->attacher->events, symbols, count)
		       : -errno;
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
	for (size_t i = 0; i < count; i++)
		run[i].is_refused = err || !symbols[i];
}

void attacher__remove_events(struct attacher *attacher, uint64_t owner, struct event_ids *events)
{
	int places_fd = bpf_map__fd(attacher->bpf.places);

	probe_links__release(&attacher->links, owner);
	VEC_FOR_EACH(events, event) {
		uprobe_events__remove(attacher->events, event->number);
		for (uint32_t low = 0; low < 1 << PROBE_PAGE_BITS; low++)
			bpf_map_delete_elem(places_fd,
					    &(uint32_t){ cookie_of(event->number) | low });
	}
	VEC_DONE(events);
}

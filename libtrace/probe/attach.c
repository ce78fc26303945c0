#include "libtrace/probe/attach.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/object.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/probe/site_stub.h"
#include "libtrace/probe/support.h"

/* Bits of perf_event_attr.config, as /sys/bus/event_source/devices/uprobe/format gives them. */
#define PERF_RETURN_PROBE 1ULL
#define PERF_SEMAPHORE_SHIFT 32
/* The kernel's own "not supported", which has no name outside it. */
#define ENOTSUPP 524

struct attaching {
	struct probe_links *links;
	const struct probe_plan *plan;
	const struct probe_side *side;
	const struct bpf_object *object;
	int stub_target_fd;
	size_t failures;
	int first_err;
	const char *first_failed;
};

static const char *program_name(enum attach_method method, const struct probe_plan *plan,
				const struct probe_side *side)
{
	bool is_end = side != plan->sides;

	switch (method) {
	case ATTACH_PERF:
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

/* Takes a descriptor or a negative errno, and returns 0 or that. */
static int keep(struct attaching *job, int fd)
{
	if (fd >= 0)
		VEC_PUSH(&job->links->fds, fd);
	return MIN(fd, 0);
}

/* The very file that was read, whatever has since happened to its name. */
static const char *path_of(const struct binary *binary, char path[static 32])
{
	const struct guarded_file *file = elf_file__source(binary->elf);

	snprintf(path, 32, "/proc/self/fd/%d", file ? guarded_file__fd(file) : -1);
	return path;
}

static int open_perf_event(const struct probe_side *side, const struct probe_point *point)
{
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
	return number < 0 ? number : support__open_perf_event(&event, point->tgid);
}

static int load_stub(struct attaching *job, enum attach_method method, uint32_t site)
{
	enum bpf_prog_type type =
		method == ATTACH_TRACEPOINT ? BPF_PROG_TYPE_TRACEPOINT : BPF_PROG_TYPE_KPROBE;

	if (job->stub_target_fd < 0) {
		job->stub_target_fd = site_stub__new_target(program_fd(job, method));
		if (keep(job, job->stub_target_fd))
			return job->stub_target_fd;
	}
	return site_stub__load(type, object__map_fd(job->object, "probe_stub_site"), site,
			       job->stub_target_fd);
}

static int attach_through_perf(struct attaching *job, size_t index)
{
	enum attach_method method =
		job->side->method == ATTACH_TRACEPOINT ? ATTACH_TRACEPOINT : ATTACH_PERF;
	uint32_t site = job->side->first_site + index;
	OWNED_FD int event = open_perf_event(job->side, &job->side->places->items[index]);

	if (event < 0)
		return event;
	if (job->plan->config.has_cookies) {
		LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = site);

		return keep(job, bpf_link_create(program_fd(job, method), event, BPF_PERF_EVENT,
						 &options));
	}

	/* With no stub the program reads site 0, which is right if there is no other. */
	bool needs_stub = job->plan->sites.count > 1;
	OWNED_FD int stub = needs_stub ? load_stub(job, method, site) : -1;

	if (needs_stub && stub < 0)
		return stub;
	if (ioctl(event, PERF_EVENT_IOC_SET_BPF, needs_stub ? stub : program_fd(job, method)))
		return -errno;
	return keep(job, TAKE_FD(event));
}

/* Points of the same file and process, or of the kernel, in one link. */
static int attach_together(struct attaching *job, size_t first, size_t count)
{
	const struct probe_point *points = &job->side->places->items[first];
	OWNED_MEM uint64_t *places = mem__alloc(count, 3 * sizeof(uint64_t));
	uint64_t *semaphores = places + count, *cookies = semaphores + count;
	int program = program_fd(job, job->side->method);
	char path[32];

	for (size_t i = 0; i < count; i++) {
		places[i] = points->binary ? points[i].offset : points[i].address;
		semaphores[i] = points[i].semaphore_offset;
		cookies[i] = job->side->first_site + first + i;
	}
	if (points->binary) {
		struct uprobe_set set = { path_of(points->binary, path),
					  places,
					  semaphores,
					  cookies,
					  count,
					  points->tgid };

		return keep(job, uprobe_set__attach(&set, program));
	}

	LIBBPF_OPTS(bpf_link_create_opts, options, .kprobe_multi.cnt = count,
		    .kprobe_multi.addrs = (const void *)places,
		    .kprobe_multi.cookies = (const void *)cookies);

	return keep(job, bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options));
}

static int attach_alone(struct attaching *job, size_t index)
{
	enum attach_method method = job->side->method;
	const char *symbol = job->side->places->items[index].symbol;

	if (method == ATTACH_RAW || method == ATTACH_TRAMPOLINE)
		return keep(job, bpf_raw_tracepoint_open(method == ATTACH_RAW ? symbol : NULL,
							 program_fd(job, method)));
	return method == ATTACH_UPROBES ? attach_together(job, index, 1)
					: attach_through_perf(job, index);
}

static void attach_run(struct attaching *job, size_t first, size_t end)
{
	bool is_multi = job->side->method == ATTACH_KPROBES || job->side->method == ATTACH_UPROBES;

	/* One point that the kernel refuses spoils a whole link. */
	if (is_multi && end - first > 1 && !attach_together(job, first, end - first))
		return;
	for (size_t i = first; i < end; i++) {
		const char *name = job->side->places->items[i].name;
		int err = attach_alone(job, i);

		if (err)
			log_debug("cannot probe %s: %s", name, strerror(-err));
		if (err && !job->failures++) {
			job->first_err = err;
			job->first_failed = name;
		}
	}
}

static int report_failures(const struct attaching *job)
{
	size_t count = job->side->places->count;
	int err = job->first_err;
	bool is_user_probe = job->side->places->items[0].binary;
	const char *reason = err == -ENOTSUPP || err == -EINVAL
				     ? "the kernel does not allow a probe there"
				     : strerror(-err);

	if (job->failures < count) {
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

int probe_links__attach(struct probe_links *links, const struct probe_plan *plan,
			const struct bpf_object *object)
{
	/*
	 * Ends first, so that no start lacks its end. Where an entry is also an exit, the kernel
	 * runs the later probe first.
	 */
	for (size_t side = plan->side_count; side--;) {
		struct attaching job = { links, plan, &plan->sides[side], object,
					 .stub_target_fd = -1 };
		const struct probe_point *points = job.side->places->items;
		size_t count = job.side->places->count;

		for (size_t first = 0, end = 0; first < count; first = end) {
			while (end < count && points[end].binary == points[first].binary &&
			       has_place(&points[end]) == has_place(&points[first]))
				end++;
			if (has_place(&points[first]))
				attach_run(&job, first, end);
		}

		int err = job.failures ? report_failures(&job) : 0;

		if (err)
			return err;
		if (side == 0)
			links->attached = count - job.failures;
	}
	return 0;
}

int probe_links__attach_return(struct probe_links *links, const struct probe_plan *plan,
			       const struct bpf_object *object, struct probe_point point,
			       uint32_t site)
{
	struct probe_side side = plan->sides[1];

	side.places = &(struct probe_point_list){ .items = &point, .count = 1 };
	side.first_site = site;
	return attach_alone(&(struct attaching){ links, plan, &side, object, .stub_target_fd = -1 },
			    0);
}

void probe_links__done(struct probe_links *links)
{
	VEC_FOR_EACH(&links->fds, fd)
		close(*fd);
	VEC_DONE(&links->fds);
}

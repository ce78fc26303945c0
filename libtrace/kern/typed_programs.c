#include "libtrace/kern/typed_programs.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/pruning.h"

static const char *hook_of(const struct bpf_program *program)
{
	return strchr(bpf_program__section_name(program), '/') + 1;
}

static int attach_tracepoint(const struct bpf_program *program, long cookie,
			     struct bpf_link **ret_link)
{
	*ret_link = btf_file__path() ? bpf_program__attach_raw_tracepoint(program, hook_of(program))
				     : bpf_program__attach_trace(program);
	return *ret_link ? 0 : -errno;
}

/* libbpf reads the kernel's BTF unless the target is a descriptor, so the id has posed as one. */
static int put_id_in_place(struct bpf_program *program, struct bpf_prog_load_opts *options,
			   long cookie)
{
	options->attach_btf_id = options->attach_prog_fd;
	options->attach_prog_fd = 0;
	pruning__apply(program, options);
	return 0;
}

static int prune(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
	pruning__apply(program, options);
	return 0;
}

/* These name no hook, so their owners attach them. */
static bool take_over_plain(const char *section, enum bpf_prog_type type)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = prune);

	return libbpf_register_prog_handler(section, type, 0, &handler) >= 0;
}

static bool take_over(const char *sections, enum bpf_attach_type attach_type,
		      libbpf_prog_attach_fn_t attach)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = put_id_in_place,
		    .prog_attach_fn = attach);

	if (btf_file__path())
		return libbpf_register_prog_handler(sections, BPF_PROG_TYPE_RAW_TRACEPOINT, 0,
						    &handler) >= 0;
	return libbpf_register_prog_handler(sections, BPF_PROG_TYPE_TRACING, attach_type,
					    &handler) >= 0;
}

int typed_programs__register(void)
{
	/* An iterator is attached for each pass, by iterator__open(). */
	if (take_over("tp_btf+", BPF_TRACE_RAW_TP, attach_tracepoint) &&
	    take_over("iter+", BPF_TRACE_ITER, NULL) &&
	    take_over_plain("perf_event", BPF_PROG_TYPE_PERF_EVENT) &&
	    take_over_plain("kprobe", BPF_PROG_TYPE_KPROBE) &&
	    take_over_plain("uprobe", BPF_PROG_TYPE_KPROBE) &&
	    take_over_plain("tracepoint", BPF_PROG_TYPE_TRACEPOINT) &&
	    take_over_plain("raw_tp", BPF_PROG_TYPE_RAW_TRACEPOINT))
		return 0;
	return log_errno(-errno, "cannot set up libbpf");
}

int typed_programs__prepare(const struct bpf_object *object)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		enum bpf_attach_type type = bpf_program__expected_attach_type(program);
		bool is_iterator = type == BPF_TRACE_ITER;

		if (!bpf_program__autoload(program) || (!is_iterator && type != BPF_TRACE_RAW_TP))
			continue;

		OWNED_MEM char *name = mem__printf("%s_%s", is_iterator ? "bpf_iter" : "btf_trace",
						   hook_of(program));
		__u32 id = btf_index__find(features__types(), name,
					   is_iterator ? BTF_KIND_FUNC : BTF_KIND_TYPEDEF);

		if (!id)
			return log_error(-ENOTSUP, "this kernel was built without the %s %s",
					 hook_of(program), is_iterator ? "iterator" : "tracepoint");
		if (bpf_program__set_attach_target(program, (int)id, NULL))
			return log_errno(-errno, "cannot set up libbpf");
	}
	return 0;
}

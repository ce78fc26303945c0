#include "libtrace/kern/load.h"

#include <errno.h>
#include <pthread.h>
#include <sys/resource.h>

#include "libtrace/base/log.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/core_types.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/map_memory.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/kern/typed_programs.h"
#include "libtrace/sys/memory_budget.h"

#define USUAL_STACK_BYTES (8 << 20)
#define MIN_STACK_KIB 256

static int print_libbpf_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return log_verbose && level != LIBBPF_DEBUG ? vfprintf(stderr, format, arguments) : 0;
}

static void raise_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static rlim_t stack_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_STACK, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

/* Other threads' stacks follow the limit that the process started with, unless told otherwise. */
static void widen_stacks(void)
{
	pthread_attr_t attributes;

	if (stack_limit() >= USUAL_STACK_BYTES)
		return;
	raise_limit(RLIMIT_STACK);
	if (stack_limit() < USUAL_STACK_BYTES)
		setrlimit(RLIMIT_STACK, &(struct rlimit){ USUAL_STACK_BYTES, USUAL_STACK_BYTES });
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, USUAL_STACK_BYTES);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
}

void load__prepare_process(void)
{
	widen_stacks();
	memory_budget__start();
	libbpf_set_print(print_libbpf_log);
	/* Before Linux 5.11, BPF memory counts as locked. */
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }))
		raise_limit(RLIMIT_MEMLOCK);
	raise_limit(RLIMIT_NOFILE);
}

static int explain_descriptors(const char *action)
{
	return log_error(-EMFILE, "cannot %s: out of file descriptors; raise ulimit -n", action);
}

static int explain(int err, const char *action)
{
	if (err == -EMFILE)
		return explain_descriptors(action);
	if (privileges__explain(err, action))
		return err;
	if (btf_file__path())
		return log_error(
			err,
			"cannot %s with --btf alone (-v shows why); use a kernel with CONFIG_DEBUG_INFO_BTF",
			action);
	if (!btf_file__kernel_has_own())
		return log_error(err,
				 "this kernel has no BTF (CONFIG_DEBUG_INFO_BTF); give --btf FILE");
	return log_errno(err, "cannot %s (-v shows why)", action);
}

void load__choose_thread_storage(struct thread_state_bpf bpf)
{
	bool has_task_storage = *bpf.has_task_storage = features__has_task_storage();

	bpf_map__set_autocreate(bpf.storage, has_task_storage);
	bpf_map__set_autocreate(bpf.hash, !has_task_storage);
	bpf_program__set_autoload(bpf.on_free, !has_task_storage);
}

int load__skeleton(struct load_bpf bpf)
{
	struct bpf_object_skeleton *skeleton = bpf.skeleton;

	if (stack_limit() < MIN_STACK_KIB << 10)
		return log_error(-ENOMEM,
				 "too little stack to start; raise ulimit -s to %d or more",
				 MIN_STACK_KIB);
	*bpf.no_kernel_btf = btf_file__path();

	int err = map_memory__fit(*skeleton->obj);

	if (err)
		return err;
	err = features__types() ? core_types__write(features__types(), *skeleton->obj) : -EBADMSG;
	if (err)
		return explain(err, "read the kernel's types");
	err = btf_file__check() ?: typed_programs__prepare(*skeleton->obj);
	if (err)
		return err;
	err = bpf_object__load_skeleton(skeleton);
	return err ? explain(err, "load the BPF programs") : 0;
}

int load__attach(struct bpf_object_skeleton *skeleton)
{
	int err = bpf_object__attach_skeleton(skeleton);

	if (err == -EMFILE)
		return explain_descriptors("attach the BPF programs");
	if (!err || privileges__explain_perf(err, "attach the BPF programs"))
		return err;
	return log_errno(err, "cannot attach the BPF programs (-v shows why)");
}

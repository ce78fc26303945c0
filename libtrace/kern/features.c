#include "libtrace/kern/features.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "libtrace/kern/btf_file.h"

static struct btf *kernel_btf;

const struct btf *features__btf(void)
{
	if (!kernel_btf)
		kernel_btf = btf_file__path() ? btf__parse(btf_file__path(), NULL)
					      : btf__load_vmlinux_btf();
	return kernel_btf;
}

void features__release_btf(void)
{
	btf__free(kernel_btf);
	kernel_btf = NULL;
}

static const struct btf_type *find_type(const char *name, __u32 kind)
{
	const struct btf *btf = features__btf();
	int id = btf ? btf__find_by_name_kind(btf, name, kind) : -1;

	return id > 0 ? btf__type_by_id(btf, id) : NULL;
}

int features__tracepoint_arguments(const char *name)
{
	char type_name[128];

	snprintf(type_name, sizeof(type_name), "btf_trace_%s", name);

	const struct btf_type *type = find_type(type_name, BTF_KIND_TYPEDEF);

	if (!type)
		return -ENOENT;
	while (!btf_is_func_proto(type) && type->type)
		type = btf__type_by_id(kernel_btf, type->type);
	/* The first is the probe's own data. */
	return btf_vlen(type) - 1;
}

bool features__has_function(const char *name)
{
	return find_type(name, BTF_KIND_FUNC) != NULL;
}

bool features__has_kprobes(void)
{
	return access("/sys/bus/event_source/devices/kprobe/type", R_OK) == 0;
}

bool features__has_task_storage(void)
{
	return btf_file__kernel_has_own() &&
	       libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_task_storage_get,
				       NULL) > 0;
}

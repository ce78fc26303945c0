#include "libtrace/kern/features.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libtrace/kern/btf_file.h"
#include "libtrace/base/owned.h"

static struct btf *kernel_btf;

/* Where the kernel lets its BTF be mapped, that spares a read for each page and a second copy. */
static struct btf *load_own_btf(void)
{
	OWNED_FD int fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
	struct stat file;

	if (fd < 0 || fstat(fd, &file))
		return btf__load_vmlinux_btf();

	void *data = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (data == MAP_FAILED)
		return btf__load_vmlinux_btf();

	struct btf *btf = btf__new(data, file.st_size);

	munmap(data, file.st_size);
	return btf;
}

const struct btf *features__btf(void)
{
	if (!kernel_btf)
		kernel_btf = btf_file__path() ? btf__parse(btf_file__path(), NULL) : load_own_btf();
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

bool features__has_field(const char *structure, const char *field)
{
	const struct btf_type *type = find_type(structure, BTF_KIND_STRUCT);

	for (int i = 0; type && i < btf_vlen(type); i++) {
		if (strcmp(btf__name_by_offset(kernel_btf, btf_members(type)[i].name_off), field) ==
		    0)
			return true;
	}
	return false;
}

bool features__keeps_sched_info(void)
{
	OWNED_FILE FILE *file = fopen("/proc/self/schedstat", "re");
	char line[80];

	/* Before Linux 5.14 the accounts can be built in and yet switched off. */
	return file && fgets(line, sizeof(line), file) && strcmp(line, "0 0 0\n") != 0 &&
	       features__has_field("sched_entity", "cfs_rq") && features__has_field("cfs_rq", "rq");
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

#include "libtrace/kern/features.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libtrace/base/mem.h"
#include "libtrace/kern/btf_file.h"

/* --btf may name a whole vmlinux, of which only that section is read. */
#define LARGE_BTF_BYTES (8 << 20)

static struct btf *kernel_btf;
static struct btf_index *kernel_types;

/* From Linux 6.16 it can be mapped, which spares a read for each page and takes no memory. */
static struct byte_source *open_own_btf(void)
{
	struct byte_source *source =
		byte_source__of_file(open(KERNEL_BTF_PATH, O_RDONLY | O_CLOEXEC));

	if (source)
		byte_source__try_mapping(source);
	return source;
}

static struct btf *load_own_btf(void)
{
	struct byte_source *source = open_own_btf();
	size_t size = source && byte_source__is_in_memory(source) ? byte_source__size(source) : 0;
	struct btf *btf =
		size ? btf__new(byte_source__at(source, 0, size), size) : btf__load_vmlinux_btf();

	byte_source__free(source);
	return btf;
}

const struct btf *features__btf(void)
{
	struct stat file;

	if (kernel_btf)
		return kernel_btf;
	/* libbpf reads it and then copies it. To go without would give arguments the wrong types.
	 */
	if (stat(btf_file__path() ?: KERNEL_BTF_PATH, &file) == 0)
		mem__expect(2 * MIN(file.st_size, LARGE_BTF_BYTES));
	kernel_btf = btf_file__path() ? btf__parse(btf_file__path(), NULL) : load_own_btf();
	return kernel_btf;
}

/* --btf may name an ELF file, which is libbpf's to take apart. */
static struct byte_source *open_raw_btf(void)
{
	if (!btf_file__path())
		return open_own_btf();

	__u32 size;
	const void *data = features__btf() ? btf__raw_data(kernel_btf, &size) : NULL;

	return data ? byte_source__of_memory(data, size) : NULL;
}

struct btf_index *features__types(void)
{
	if (!kernel_types)
		kernel_types = btf_index__new(open_raw_btf());
	return kernel_types;
}

void features__release_btf(void)
{
	btf_index__free(TAKE_PTR(kernel_types));
	btf__free(kernel_btf);
	kernel_btf = NULL;
}

struct btf_type *features__read_type(const char *name, __u32 kind)
{
	struct btf_index *types = features__types();

	return types ? btf_index__read(types, btf_index__find(types, name, kind)) : NULL;
}

const char *features__name(__u32 offset)
{
	return btf__name_by_offset(btf_index__names(kernel_types), offset);
}

int features__tracepoint_arguments(const char *name)
{
	OWNED_MEM char *type_name = mem__printf("btf_trace_%s", name);
	OWNED_MEM struct btf_type *alias = features__read_type(type_name, BTF_KIND_TYPEDEF);
	OWNED_MEM struct btf_type *pointer =
		alias ? btf_index__read(kernel_types, alias->type) : NULL;
	OWNED_MEM struct btf_type *prototype =
		pointer ? btf_index__read(kernel_types, pointer->type) : NULL;

	/* The first is the probe's own data. */
	return prototype && btf_is_func_proto(prototype) ? btf_vlen(prototype) - 1 : -ENOENT;
}

bool features__has_hook_of(const struct bpf_program *program)
{
	return features__tracepoint_arguments(strchr(bpf_program__section_name(program), '/') +
					      1) >= 0;
}

bool features__has_function(const char *name)
{
	return features__types() && btf_index__find(kernel_types, name, BTF_KIND_FUNC);
}

bool features__has_field(const char *structure, const char *field)
{
	OWNED_MEM struct btf_type *type = features__read_type(structure, BTF_KIND_STRUCT);

	for (int i = 0; type && i < btf_vlen(type); i++) {
		if (strcmp(features__name(btf_members(type)[i].name_off), field) == 0)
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

#include "libtrace/kern/core_types.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/table.h"

DEFINE_OWNED(btf, btf__free)

struct extraction {
	struct btf_index *kernel;
	struct btf *small;
	struct table copies; /* from a kernel type's id to its copy's */
	int pointer_id;
	bool failed;
};

static int file_fd = -1;

static __u32 copy_type(struct extraction *extraction, __u32 id);

/* Good until the next type is added. */
static struct btf_type *added_type(const struct extraction *extraction, __u32 id)
{
	return (struct btf_type *)btf__type_by_id(extraction->small, id);
}

static void copy_parts(struct extraction *extraction, const struct btf_type *type, __u32 copy_id)
{
	if (btf_is_composite(type)) {
		for (int i = 0; i < btf_vlen(type); i++) {
			__u32 member = copy_type(extraction, btf_members(type)[i].type);

			btf_members(added_type(extraction, copy_id))[i].type = member;
		}
	} else if (btf_is_array(type)) {
		struct btf_array array = *btf_array(type);

		array.type = copy_type(extraction, array.type);
		array.index_type = copy_type(extraction, array.index_type);
		*btf_array(added_type(extraction, copy_id)) = array;
	} else if (btf_is_typedef(type) || btf_is_mod(type)) {
		__u32 target = copy_type(extraction, type->type);

		added_type(extraction, copy_id)->type = target;
	}
}

static __u32 copy_type(struct extraction *extraction, __u32 id)
{
	const __u32 *known = table__find(&extraction->copies, &id);

	if (!id || known)
		return known ? *known : 0;

	OWNED_MEM struct btf_type *type = btf_index__read(extraction->kernel, id);

	if (type && btf_is_func_proto(type))
		return 0;
	if (type && btf_is_ptr(type))
		return extraction->pointer_id;

	int copy_id =
		type ? btf__add_type(extraction->small, btf_index__names(extraction->kernel), type)
		     : -1;

	if (copy_id < 0) {
		extraction->failed = true;
		return 0;
	}
	*(__u32 *)table__insert(&extraction->copies, &id, NULL) = copy_id;
	copy_parts(extraction, type, copy_id);
	return copy_id;
}

static bool can_be_relocated(const struct btf_type *type)
{
	return type->name_off &&
	       (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

/* A name counts up to any "___suffix". */
static void copy_namesakes(struct extraction *extraction, const char *full_name)
{
	OWNED_MEM char *name = mem__strdup(full_name);
	char *suffix = strstr(name, "___");

	if (suffix)
		*suffix = '\0';
	for (__u32 id = 0; (id = btf_index__next(extraction->kernel, name, id));) {
		OWNED_MEM struct btf_type *type = btf_index__read(extraction->kernel, id);

		if (!type || can_be_relocated(type))
			copy_type(extraction, id);
	}
}

struct btf *core_types__extract(struct btf_index *kernel, const struct btf *object)
{
	OWNED(btf) *small = btf__new_empty();

	if (!small)
		return NULL;

	struct extraction extraction = { kernel, small, TABLE_OF(__u32, __u32),
					 .pointer_id = btf__add_ptr(small, 0) };

	for (__u32 id = 1; id < btf__type_cnt(object); id++) {
		const struct btf_type *type = btf__type_by_id(object, id);

		if (can_be_relocated(type))
			copy_namesakes(&extraction, btf__name_by_offset(object, type->name_off));
	}
	table__done(&extraction.copies);
	return extraction.failed || extraction.pointer_id < 0 ? NULL : TAKE_PTR(small);
}

const char *core_types__path(void)
{
	static char path[32];
	struct rlimit file_size;

	if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur != RLIM_INFINITY)
		return NULL;
	if (file_fd < 0) {
		file_fd = memfd_create("core-types", MFD_CLOEXEC);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", file_fd);
	}
	/* /proc may be missing, or another PID namespace's. */
	if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS))
		owned__close(&file_fd);
	return file_fd < 0 ? NULL : path;
}

int core_types__write(struct btf_index *kernel, const struct bpf_object *object)
{
	if (file_fd < 0)
		return 0;

	OWNED(btf) *small = core_types__extract(kernel, bpf_object__btf(object));
	__u32 size = 0;
	const void *data = small ? btf__raw_data(small, &size) : NULL;

	if (!data)
		return -ENOMEM;
	errno = ENOSPC;
	return pwrite(file_fd, data, size, 0) != size || ftruncate(file_fd, size) ? -errno : 0;
}

#include "libtrace/kern/core_types.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/table.h"

DEFINE_OWNED(btf, btf__free)

struct extraction {
	const struct btf *kernel;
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
	const struct btf_type *type = btf__type_by_id(extraction->kernel, id);

	if (!id || !type || btf_is_func_proto(type))
		return 0;
	if (btf_is_ptr(type))
		return extraction->pointer_id;

	const __u32 *known = table__find(&extraction->copies, &id);

	if (known)
		return *known;

	int copy_id = btf__add_type(extraction->small, extraction->kernel, type);

	if (copy_id < 0) {
		extraction->failed = true;
		return 0;
	}
	*(__u32 *)table__insert(&extraction->copies, &id, NULL) = copy_id;
	copy_parts(extraction, type, copy_id);
	return copy_id;
}

/*
 * A hash of the name up to any "___suffix", or 0 for a type that no relocation can start from. A
 * collision only keeps one type too many.
 */
static uint64_t name_key(const struct btf *btf, __u32 id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);

	if (!type->name_off ||
	    !(btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)))
		return 0;

	const char *name = btf__name_by_offset(btf, type->name_off), *suffix = strstr(name, "___");

	return hash__bytes(name, suffix ? (size_t)(suffix - name) : strlen(name)) | 1;
}

struct btf *core_types__extract(const struct btf *kernel, const struct btf *object)
{
	OWNED(btf) *small = btf__new_empty();

	if (!small)
		return NULL;

	struct table wanted = TABLE_OF(uint64_t, bool);
	struct extraction extraction = { kernel, small, TABLE_OF(__u32, __u32),
					 .pointer_id = btf__add_ptr(small, 0) };

	for (__u32 id = 1; id < btf__type_cnt(object); id++)
		table__insert(&wanted, &(uint64_t){ name_key(object, id) }, NULL);
	for (__u32 id = 1, count = btf__type_cnt(kernel); id < count; id++) {
		uint64_t key = name_key(kernel, id);

		if (key && table__find(&wanted, &key))
			copy_type(&extraction, id);
	}
	table__done(&wanted);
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

int core_types__write(const struct btf *kernel, const struct bpf_object *object)
{
	if (file_fd < 0)
		return 0;
	if (!kernel)
		return -ENOENT;

	OWNED(btf) *small = core_types__extract(kernel, bpf_object__btf(object));
	__u32 size = 0;
	const void *data = small ? btf__raw_data(small, &size) : NULL;

	if (!data)
		return -ENOMEM;
	errno = ENOSPC;
	return pwrite(file_fd, data, size, 0) != size || ftruncate(file_fd, size) ? -errno : 0;
}

/* Finding the mapped file, and the names in it. */
#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/elf_file.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/sys/procmaps.h"
#include "tests/unit/named_file.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static struct modules *modules;

static int set_up(void **state)
{
	modules = modules__new(&(struct symbol_options){});
	return 0;
}

static int tear_down(void **state)
{
	modules__free(modules);
	return 0;
}

static void expect(const char *file, const char *symbol, const char *name)
{
	assert_string_equal(named_file__name_at(named_file__open(modules, file),
						named_file__offset(file, symbol) + 1),
			    name ?: symbol);
}

static void expect_unnamed(struct module *module, uint64_t offset, uint64_t start)
{
	OWNED_MEM char *wanted =
		mem__printf("%s+0x%" PRIx64, module__describe(module)->name, start);
	struct frame frame;

	module__resolve(module, offset, &frame, 1);
	assert_string_equal(frame.name, wanted);
	assert_true(frame.unnamed);
}

static void every_layout_gives_the_same_names(void **state)
{
	static const char *const links[] = {
		"named.o -no-pie",
		"named.o -pie",
		"named.o -static-pie",
		"named.o -fuse-ld=lld",
		"far.o -Wl,--section-start=.far=0x800000",
	};

	scratch__shell(
		"gcc -O2 -c -DLEAF_SECTION='\".far\"' $ROOT/tests/workloads/named.c -o far.o");
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		OWNED_MEM char *file = mem__printf("layout%zu", i);

		scratch__shell("gcc %s -o %s", links[i], file);
		expect(file, "static_leaf", NULL);
		expect(file, "exported", NULL);
	}
}

static void stubs_are_named_for_their_target(void **state)
{
	scratch__shell("gcc named.o -o lazy; gcc named.o -fuse-ld=lld -o lld");
	expect("lazy", "puts@plt", NULL);
	expect("lazy", "__cxa_finalize@plt", NULL);
	expect("lld", "clock@plt", NULL);
#ifdef __x86_64__
	scratch__shell("gcc named.o -Wl,-z,ibtplt,-z,now -o guarded");
	expect("guarded", "fflush@plt", NULL);
#endif
}

static void arm64_stubs_are_named_too(void **state)
{
	scratch__shell("echo 'void one(void), two(void); void f(void) { one(); two(); }' >calls.c; "
		       "clang --target=aarch64-linux-gnu -mbranch-protection=bti -fuse-ld=lld "
		       "-shared -nostdlib -Wl,--section-start=.plt=0x20000 calls.c -o arm64.so");

	struct module *module = named_file__open(modules, "arm64.so");
	uint64_t offset,
		address = strtoull(
			scratch__shell("llvm-objdump -d arm64.so | sed -n 's/ <two@plt>:$//p'"),
			NULL, 16);
	assert_true(elf_file__address_to_offset(module__elf(module), address, &offset));
	assert_string_equal(named_file__name_at(module, offset - 4), "one@plt");
	assert_string_equal(named_file__name_at(module, offset), "two@plt");
	assert_string_equal(named_file__name_at(module, offset + 12), "two@plt");
}

static void a_stripped_function_never_takes_its_neighbour_s_name(void **state)
{
	scratch__shell("gcc named.o -rdynamic -o full; strip full -o stripped");

	struct module *module = named_file__open(modules, "stripped");
	uint64_t start = named_file__offset("full", "static_leaf");
	expect_unnamed(module, start + 4, start);
	expect_unnamed(module, start + 8, start);
	assert_string_equal(named_file__name_at(module, named_file__offset("full", "exported")),
			    "exported");
	assert_non_null(strstr(modules__advice(modules, module__describe(module)),
			       module__describe(module)->build_id + 2));
}

static void assembly_without_sizes_is_named(void **state)
{
	scratch__write("label.s", "w",
		       ".globl bare\nbare:\nnop\nnop\n"
		       ".type sized,%function\nsized:\nnop\n.size sized,.-sized\nnop\nnop\n");
	scratch__shell("gcc -shared -nostdlib label.s -o label.so");
	expect("label.so", "bare", NULL);

	uint64_t start = named_file__offset("label.so", "sized");
	uint64_t past = start + (start - named_file__offset("label.so", "bare")) / 2;
	expect_unnamed(named_file__open(modules, "label.so"), past, past);
}

static struct module *open_own(uint64_t address, uint64_t *ret_offset)
{
	OWNED_PROCMAPS maps = {};

	assert_int_equal(procmaps__read(&maps, 0, PROCMAPS_EXECUTABLE), 0);

	const struct procmap *map = procmaps__find(&maps, address);
	assert_non_null(map);
	*ret_offset = address - map->start + map->offset;
	return modules__open(modules, &(struct mapped_file){ .tgid = getpid(),
							     .start = map->start,
							     .end = map->end,
							     .device = map->device,
							     .inode = map->inode,
							     .path = map->path });
}

/* Not &function, which in a program at a fixed address is a stub of its own. */
static uint64_t libc_function(const char *name)
{
	return (uintptr_t)dlsym(RTLD_NEXT, name);
}

static void libc_s_functions_go_by_their_public_names(void **state)
{
	uint64_t offset;
	struct module *libc = open_own(libc_function("gnu_get_libc_version"), &offset);

	assert_string_equal(named_file__name_at(libc, offset), "gnu_get_libc_version");
	assert_ptr_equal(open_own(libc_function("gnu_get_libc_release"), &offset), libc);

	static const char *const names[] = { "read", "malloc", "free", "open", "nanosleep" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *address = scratch__shell("nm -D %s | grep ' %s@@'",
						     module__describe(libc)->path, names[i]);

		assert_true(elf_file__address_to_offset(module__elf(libc),
							strtoull(address, NULL, 16), &offset));
		assert_string_equal(named_file__name_at(libc, offset), names[i]);
	}
}

static void the_vdso_has_names(void **state)
{
	struct module *vdso = modules__vdso(modules);
	struct elf_symbols symbols;
	struct elf_symbol symbol;
	bool found = false;

	assert_true(elf_symbols__open(&symbols, module__elf(vdso), SHT_DYNSYM));
	for (size_t i = 0; elf_symbols__get(&symbols, i, &symbol); i++) {
		const char *name = named_file__name_at(vdso, symbol.address);

		found |= !strcmp(name, "__vdso_clock_gettime") ||
			 !strcmp(name, "__kernel_clock_gettime");
	}
	assert_true(found);
}

static void another_file_at_the_path_is_refused_until_the_right_one_is_back(void **state)
{
	scratch__shell("gcc named.o -o swapped");

	uint64_t offset = named_file__offset("swapped", "static_leaf");
	struct mapped_file mapping = named_file__mapping("swapped");
	struct mapped_file from_maps = { .device = mapping.device,
					 .inode = mapping.inode,
					 .path = mapping.path };

	/* The copy has the same size and time, as files in reproducible images do. */
	scratch__shell("mv swapped kept; cp -p kept swapped");
	struct module *module = modules__open(modules, &mapping);
	assert_null(module__elf(module));
	assert_null(module__elf(modules__open(modules, &from_maps)));
	expect_unnamed(module, offset, offset);

	scratch__shell("rm swapped; mkfifo swapped");
	assert_null(module__elf(modules__open(modules, &mapping)));

	scratch__shell("mv kept swapped");
	assert_ptr_equal(modules__open(modules, &mapping), module);
	scratch__shell("rm swapped");
	assert_string_equal(named_file__name_at(module, offset), "static_leaf");
}

static void a_file_that_is_overwritten_loses_its_names(void **state)
{
	scratch__shell("gcc named.o -o first; cp first cut; cp first touched; "
		       "objcopy --redefine-sym static_leaf=static_lies named.o other.o; "
		       "gcc other.o -o second");

	uint64_t offset = named_file__offset("first", "static_leaf");
	struct module *first = named_file__open(modules, "first");
	struct module *cut = named_file__open(modules, "cut");
	struct module *touched = named_file__open(modules, "touched");

	assert_string_equal(named_file__name_at(first, offset), "static_leaf");
	scratch__shell("objcopy -R .note.gnu.build-id second; cat second >first; "
		       "truncate -s 5000 cut; touch -d tomorrow first touched");
	expect_unnamed(first, offset, offset);
	expect_unnamed(cut, offset, offset);
	assert_string_equal(named_file__name_at(touched, offset), "static_leaf");
	assert_string_equal(named_file__name_at(named_file__open(modules, "first"), offset),
			    "static_lies");
}

static void many_files_share_few_descriptors(void **state)
{
	struct rlimit previous, low;
	struct module *opened[100];

	scratch__shell("gcc named.o -o many; tee $(seq -f many%%g 0 99) <many >/dev/null");
	uint64_t offset = named_file__offset("many", "static_leaf");

	getrlimit(RLIMIT_NOFILE, &previous);
	low = (struct rlimit){ 48, previous.rlim_max };
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &low), 0);
	OWNED(modules) *limited = modules__new(&(struct symbol_options){});
	for (size_t i = 0; i < ARRAY_SIZE(opened); i++) {
		OWNED_MEM char *name = mem__printf("many%zu", i);

		opened[i] = named_file__open(limited, name);
	}
	for (size_t i = 1; i < ARRAY_SIZE(opened); i++)
		assert_string_equal(named_file__name_at(opened[i], offset), "static_leaf");
	setrlimit(RLIMIT_NOFILE, &previous);

	scratch__shell("cp -p many0 copy; mv copy many0");
	expect_unnamed(opened[0], offset, offset);
}

static void a_header_that_claims_billions_of_sections_is_refused(void **state)
{
	Elf64_Ehdr header = { .e_ident = ELFMAG "\2\1\1", .e_version = 1, .e_shoff = 64 };
	Elf64_Shdr first = { .sh_size = 1 << 30 };
	FILE *file = fopen("vast", "we");

	fwrite(&header, sizeof(header), 1, file);
	fwrite(&first, sizeof(first), 1, file);
	fclose(file);
	assert_int_equal(truncate("vast", 1LL << 37), 0);

	struct module *module = named_file__open(modules, "vast");
	assert_null(module__elf(module));
	expect_unnamed(module, 0x10, 0x10);
}

static bool is_that_module(void *needed, const struct module *module)
{
	return module == needed;
}

static int lowest_free_descriptor(void)
{
	OWNED_FD int fd = dup(STDERR_FILENO);

	return fd;
}

static void a_forgotten_module_leaves_nothing_open_and_can_come_back(void **state)
{
	OWNED(modules) *own = modules__new(&(struct symbol_options){ .lines = true });
	int before = lowest_free_descriptor();

	scratch__shell("gcc named.o -o kept; cp kept passing");

	uint64_t offset = named_file__offset("kept", "main");
	struct module *kept = named_file__open(own, "kept");

	for (int i = 0; i < 4; i++) {
		assert_string_equal(named_file__name_at(named_file__open(own, "passing"), offset),
				    "main");
		modules__forget_unneeded(own, is_that_module, kept);
		assert_ptr_equal(named_file__open(own, "kept"), kept);
		assert_string_equal(named_file__name_at(kept, offset), "main");
	}
	assert_int_not_equal(lowest_free_descriptor(), before);
	modules__forget_unneeded(own, is_that_module, NULL);
	assert_int_equal(lowest_free_descriptor(), before);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_layout_gives_the_same_names),
		TEST(stubs_are_named_for_their_target),
		TEST(arm64_stubs_are_named_too),
		TEST(a_stripped_function_never_takes_its_neighbour_s_name),
		TEST(assembly_without_sizes_is_named),
		TEST(libc_s_functions_go_by_their_public_names),
		TEST(the_vdso_has_names),
		TEST(another_file_at_the_path_is_refused_until_the_right_one_is_back),
		TEST(a_file_that_is_overwritten_loses_its_names),
		TEST(a_forgotten_module_leaves_nothing_open_and_can_come_back),
		TEST(many_files_share_few_descriptors),
		TEST(a_header_that_claims_billions_of_sections_is_refused),
	};

	return cmocka_run_group_tests(tests, named_file__prepare, scratch__leave);
}

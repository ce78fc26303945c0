/*
 * How programs in "tp_btf" and "iter" sections are loaded, in place of libbpf's way, which reads
 * all of the kernel's BTF for one id each. Under --btf they become raw tracepoint programs. These,
 * and the programs that libbpf does not attach, are pruned on their way to the kernel.
 */
#pragma once

#include <bpf/libbpf.h>

/* Call it after btf_file__choose(), and before any object is opened. Reports its failure. */
int typed_programs__register(void);

/* Finds what the object's programs attach to. Reports a hook that the kernel lacks. */
int typed_programs__prepare(const struct bpf_object *object);

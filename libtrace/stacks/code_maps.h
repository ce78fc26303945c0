/* What the BPF unwinder knows of code: a number for each file, and the rows of chunks in use. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/stacks/stacks.h"
#include "bpf/abi/unwind/unwind_rule.h"
#include "libtrace/runtime/runtimes.h"

struct code_maps_bpf {
	struct bpf_map *files, *chunks, *rows, *rules, *runtime_files, *runtime_processes,
		*walk_ends, *moved_texts;
	volatile __u32 *runtime_files_exist, *generation;
};
#define CODE_MAPS_BPF(skel)                                                                        \
	((struct code_maps_bpf){                                                                   \
		(skel)->maps.unwind_files, (skel)->maps.unwind_chunks, (skel)->maps.unwind_rows,   \
		(skel)->maps.unwind_rules, (skel)->maps.runtime_files,                             \
		(skel)->maps.runtime_processes, (skel)->maps.walk_ends, (skel)->maps.moved_texts,  \
		&(skel)->bss->runtime_files_exist, &(skel)->bss->stack_control.code_generation })

struct code_maps;

/* Sizes the maps (code_scope.h), so it comes before loading. They are filled on demand, after. */
struct code_maps *code_maps__new(struct code_maps_bpf bpf, struct modules *modules, size_t scope);
void code_maps__free(struct code_maps *maps);

/* Opens the file and returns its number. With a key, BPF will know the file from now on. */
uint32_t code_maps__number(struct code_maps *maps, const struct mapped_file *file,
			   const struct file_key *key);
/* As moved_texts__restore(). */
bool code_maps__restore(struct code_maps *maps, const struct runtime_thread *thread,
			struct code_mapping *mapping);
/* NULL for a number that stands for no file. */
struct module *code_maps__module(const struct code_maps *maps, uint32_t number);
/* The language runtimes among those files. */
struct runtimes *code_maps__runtimes(const struct code_maps *maps);

/*
 * Files are forgotten by rounds, in each of which BPF sends every stack in use again. A new round
 * takes the idle files' numbers from BPF. Once its programs have finished and the ring is drained,
 * those that no stack has brought back can be freed.
 */
void code_maps__note_use(struct code_maps *maps, const uint64_t *words, uint32_t count);
/* Whether enough files or time have come since the last. */
bool code_maps__wants_round(const struct code_maps *maps);
/* Whether a new round would take a language runtime's file. To open it again prevents that. */
bool code_maps__has_idle_runtime(const struct code_maps *maps);
void code_maps__begin_round(struct code_maps *maps);
/* No frame of a module may be left. `on_forget` sees each before it goes. */
void code_maps__forget_idle(struct code_maps *maps,
			    void (*on_forget)(void *context, const struct module *module),
			    void *context);

void code_maps__count_walk(struct code_maps *maps, enum walk_end end);
/* Says under -v why walks have ended, here and in BPF. The maps must exist. */
void code_maps__log_walk_ends(const struct code_maps *maps);

/* The rule for a frame's word. BPF then has the rows around it. */
struct unwind_rule code_maps__rule(struct code_maps *maps, uint64_t word);

/* TO GO: the whole file, once stackcount and probesnoop use report.h and capture.h. */
#pragma once

#include "libtrace/kern/object.h"
#include "libtrace/stacks/report.h"

#define stack_capture__new(session, object, options)                                               \
	stack_capture__new(session,                                                                \
			   (struct stacks_bpf){                                                    \
				   code_maps__of(object),                                          \
				   { bpf_object__find_map_by_name(object, "perf_maps"),            \
				     bpf_object__find_program_by_name(object, "perf_map_enter") }, \
				   loss__of(object),                                               \
				   bpf_object__find_map_by_name(object, "stack_ring"),             \
				   bpf_object__find_map_by_name(object, "stack_counts"),           \
				   OBJECT_GLOBAL(object, struct stack_config, "stack_config"),     \
				   OBJECT_GLOBAL(object, struct filter_config, "filter_config"),   \
				   OBJECT_GLOBAL(object, struct stack_control, "stack_control"),   \
				   OBJECT_GLOBAL(object, struct stack_holes, "stack_holes") },     \
			   options)
#define stack_capture__free(capture) (void)(capture)
DEFINE_OWNED(stack_capture, stack_capture__free)
#define stack_capture__stack(capture, id) stack_capture__find(capture, 0, id, false).user
#define stack_report__build(capture, profile) stack_capture__collect(capture)
#define stack_summary__print(capture, profile) stack_capture__warn(capture)
#define stack_report__print(capture, kind)                                                         \
	({                                                                                         \
		static struct stack_report *report_;                                               \
		report_ = report_ ?: stack_report__new(capture, kind);                             \
		stack_report__write(report_) ?: stack_capture__warn(capture);                      \
	})

/* A sample laid out flat, in the order of its folded line. Text is the same order, reversed. */
#pragma once

#include "libtrace/base/vec.h"
#include "libtrace/profile/stack_profile.h"

#define STACK_TRUNCATED_NAME "[truncated]"
#define STACK_DELIMITER_NAME "-"
#define STACK_HANDOVER_NAME "--"

enum stack_field_role {
	STACK_FIELD_TASK,
	STACK_FIELD_FRAME,     /* "[truncated]" is a frame too, of the marker kind */
	STACK_FIELD_DELIMITER, /* between a task's user and kernel halves */
	STACK_FIELD_HANDOVER,  /* between a sleeper and its waker */
	STACK_FIELD_SERVICE,
};

struct stack_field {
	enum stack_field_role role;
	bool of_waker;
	bool shows_pid;
	const struct task_stacks *task;
	const struct labels *labels; /* the sample's, in its first task's fields; may be NULL */
	const struct frame *frame;   /* STACK_FIELD_FRAME only */
};

struct stack_fields {
	VEC(struct stack_field) list;
};

/* Replaces the list's contents. The fields point into the sample. */
void stack_fields__collect(struct stack_fields *fields, const struct sample *sample,
			   enum stack_layout layout, const struct stack_style *style);
void stack_fields__done(struct stack_fields *fields);

/* Unescaped, and never empty. */
const char *stack_field__name(const struct stack_field *field);
/* The same, with a frame's file and line or a task's PID, if wanted. The caller frees it. */
char *stack_field__describe(const struct stack_field *field);
/* What its function is called whether or not lines are wanted. The caller frees it. */
char *stack_field__function(const struct stack_field *field);
/* stackcount adds up all tasks unless it is told to keep them apart. */
bool stack_field__is_hidden(const struct stack_field *field, enum stack_layout layout,
			    const struct stack_style *style);

/* Whether it stands for no task, as "[lost]" does. */
bool task_stacks__is_marker(const struct task_stacks *task);
/* "_[k]", "_[j]", "_[i]" or "". */
const char *frame__annotation(const struct frame *frame);
/* A merged weight as it prints: nanoseconds become the nearest microsecond, but never 0. */
uint64_t stack_unit__printed(enum stack_unit unit, uint64_t weight);

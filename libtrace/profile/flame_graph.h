/* Stacks merged into a tree from their roots, with what a picture of it says about itself. */
#pragma once

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/pool.h"
#include "libtrace/profile/frame.h"

#define FLAME_ROOT 0

/* What a box stands for: enum frame_kind, and two things that are not frames. */
enum flame_kind {
	FLAME_NATIVE = FRAME_NATIVE,
	FLAME_CXX = FRAME_CXX,
	FLAME_KERNEL = FRAME_KERNEL,
	FLAME_JIT = FRAME_JIT,
	FLAME_INTERPRETED = FRAME_INTERPRETED,
	FLAME_MARKER = FRAME_MARKER,
	FLAME_TASK,
	FLAME_SEPARATOR, /* "-", "--" and the root */
	FLAME_KINDS,
};

/* The first gives the widths. The second is what they are compared with, if anything. */
enum flame_series {
	FLAME_MAIN,
	FLAME_OTHER,
	FLAME_SERIES,
};

enum flame_comparison {
	FLAME_PLAIN,
	FLAME_DIFF,  /* after and before */
	FLAME_RATIO, /* two events */
};

struct flame_label {
	const char *name; /* printable UTF-8 */
	enum flame_kind kind;
	uint32_t of_waker;
};

/* A node comes after its parent. */
struct flame_node {
	uint32_t label, parent;
	uint32_t first_child, next_sibling; /* FLAME_ROOT for none */
	double self[FLAME_SERIES];
	double total[FLAME_SERIES]; /* set by flame_graph__finish() */
};

/* Part of a node's own weight, with the time slot, from 0, and the CPU that it fell in. */
struct flame_moment {
	uint32_t node, slot, cpu;
	uint32_t below; /* the length of the node's tail when this was added */
	double weight;
};

/* Time off the CPU, spread evenly between two times. They are in slots, and need not be whole. */
struct flame_wait {
	uint32_t node, below;
	double from, to, weight;
};

struct flame_fact {
	const char *name, *value;
};

/* Strings are borrowed, or come from flame_graph__printf(). */
struct flame_caption {
	const char *title;
	const char *unit; /* such as "samples" */
	double unit_ns;	  /* how long one unit is, if it is a time */
	bool off_cpu;	  /* the weights are waits, which chooses the colours and whose they are */
	bool cool_colors; /* those colours, whatever the weights are */
	bool inverted, reversed;
	enum flame_comparison comparison;
	const char *series[FLAME_SERIES]; /* their names, in a comparison */
	VEC(struct flame_fact) facts;
};

struct flame_graph {
	struct flame_caption caption;
	VEC(struct flame_node) nodes;
	struct table labels;
	struct table later_children;
	struct pool strings, pooled_tails;
	VEC(const uint32_t *) tails; /* by node; see flame_graph__tail() */

	uint64_t slot_ns; /* 0 unless the graph has moments */
	uint64_t slot_count;
	uint64_t start_ns; /* of the first slot, since the Unix epoch */
	VEC(struct flame_moment) moments;
	VEC(struct flame_wait) waits;
};

struct flame_graph *flame_graph__new(void);
void flame_graph__free(struct flame_graph *graph);
DEFINE_OWNED(flame_graph, flame_graph__free)

/* The name must be printable already. */
uint32_t flame_graph__add_label(struct flame_graph *graph, const char *name, enum flame_kind kind,
				bool of_waker);
const struct flame_label *flame_graph__label(const struct flame_graph *graph, uint32_t label);
/* Finds or adds it. */
uint32_t flame_graph__child(struct flame_graph *graph, uint32_t parent, uint32_t label);
/*
 * Finds or adds the node that holds a whole stack's weight. The labels start at the root, and end
 * in a 0. A later stack may move that weight to a new node; flame_graph__finish() has the moments
 * and waits follow. Not for a graph that flame_graph__child() adds to, or that will be pruned.
 */
uint32_t flame_graph__add_stack(struct flame_graph *graph, const uint32_t *labels);
/*
 * Most boxes of a large graph belong to one stack alone, and that function gives those no nodes.
 * These are their labels, from the node's child on, and then a 0. A node with such a tail has no
 * children, and its own weight is that of the last box.
 */
const uint32_t *flame_graph__tail(const struct flame_graph *graph, uint32_t node);
uint32_t flame_graph__tail_length(const struct flame_graph *graph, uint32_t node);
/* FLAME_ROOT if there is none. The label's name must be the graph's own copy. */
uint32_t flame_graph__find_child(const struct flame_graph *graph, uint32_t parent,
				 const struct flame_label *label);

/* Adds up the totals and sorts siblings by name. No node may be added afterwards. */
void flame_graph__finish(struct flame_graph *graph);
/*
 * Steps through a finished graph, each node before its children, keeping *depth up to date.
 * Starts from FLAME_ROOT at depth 0, and returns FLAME_ROOT at the end.
 */
uint32_t flame_graph__next(const struct flame_graph *graph, uint32_t node, bool skip_children,
			   uint32_t *depth);
/* Scales a finished graph's second series to the total of its first. Returns the factor. */
double flame_graph__normalize(struct flame_graph *graph);
/* The same stacks merged from their leaves, and finished. It borrows the caption's strings. */
struct flame_graph *flame_graph__reverse(const struct flame_graph *graph);

/* The result is printable, and lives as long as the graph. */
const char *flame_graph__printf(struct flame_graph *graph, const char *format, ...) PRINTF_LIKE(2);
void flame_graph__add_fact(struct flame_graph *graph, const char *name, const char *value);

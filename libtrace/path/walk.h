/* The part of the walk that goes from one thread to another: path.c and questions.c. */
#pragma once

#include "libtrace/path/pieces.h"

/* Threads that wait for one another, as in a lock's convoy. */
#define MAX_DEPTH 512

void place__move_to(struct place *place, const struct record *call);
/* Notes a wait that others explain, and moves the place past it. Returns where they start. */
struct place trail__descend(struct trail *trail, struct place *place, struct piece wait,
			    uint64_t began_ns);
/* Until its read, a request waits for whatever the reader is doing. `read` may be NULL. */
void trail__follow_request(struct trail *trail, struct place place, const struct record *read,
			   uint64_t read_ns);

/* A thread that still sleeps after it has asked a server may be waiting for the reply. */
bool trail__follow_open_sleep(struct trail *trail, struct place *place, const struct record *wait);
/* A loop that goes on turning is not what its open request waits for. */
void trail__follow_open_loop(struct trail *trail, struct place *place);

/* The terminal on standard output. */
#pragma once

#include <stdbool.h>

struct terminal_size {
	unsigned int columns, rows;
};

/* 80 by 24 if it does not say. */
struct terminal_size terminal__size(void);
/* False under NO_COLOR. */
bool terminal__wants_color(void);
/* Whether it is a terminal that can move its cursor. */
bool terminal__has_screen(void);

/*
 * Switches to the alternate screen. With `keys`, standard input gives each key at once, unechoed.
 * The terminal is put back at exit, at a signal that ends the tool, and while it is suspended.
 * Call it once, after the tool's own signal handlers are in place. Returns a descriptor that is
 * readable when the screen needs drawing again, or a negative errno.
 */
int terminal__enter(bool keys);
void terminal__leave(void);
bool terminal__is_entered(void);

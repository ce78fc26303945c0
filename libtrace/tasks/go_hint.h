/* A parked goroutine holds no thread, so the tools that measure threads point to taskwait. */
#pragma once

#include "libtrace/session/session.h"

/*
 * A part of the session, if stderr is a terminal and a target was named. Make it before the others,
 * so that its line comes last.
 */
void go_hint__new(struct session *session);

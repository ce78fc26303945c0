#include "tests/workloads/steady.h"

void plugin_call(void (*callback)(void));

FRAME void plugin_call(void (*callback)(void))
{
	callback();
	NO_TAIL_CALL();
}

/* Where a user function's arguments are. */
#include "libtrace/probe/points.h"

int probe_points__describe_function(struct probe_points *points, const struct probe_point *point,
				    struct probe_arguments *arguments)
{
	probe_arguments__of_convention(arguments, NATIVE_MACHINE,
				       point->binary->is_go ? CALLS_GO : CALLS_C);
	return 0;
}

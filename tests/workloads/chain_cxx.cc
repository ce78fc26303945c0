/* Spins and naps for ever under a chain of C++ functions. */
#include "tests/workloads/steady.h"

namespace shop
{
template <typename Item> struct Queue {
	FRAME void drain(Item, const char *)
	{
		say("ready");
		while (nap_ns(MS) >= 0)
			spin(1000000);
	}
};

struct Till {
	FRAME void operator()(int item) const
	{
		Queue<int>().drain(item, "");
		NO_TAIL_CALL();
	}
};

FRAME static void open(double)
{
	Till()(1);
	NO_TAIL_CALL();
}
} // namespace shop

int main()
{
	shop::open(1);
	return 0;
}

// Says "ready", and for each line parses 100 items, of which every tenth throws.
#include <cstdio>
#include <stdexcept>
#include <string>
#include <unistd.h>

[[gnu::noinline]] int parse(int item)
{
	if (item % 10 == 9)
		throw std::runtime_error("bad item " + std::to_string(item));
	return item;
}

// Its second return is reached only through the handler.
[[gnu::noinline]] int parse_or_default(int item)
{
	try {
		return parse(item);
	} catch (const std::exception &) {
		usleep(1000);
		return -1;
	}
}

int main()
{
	setlinebuf(stdout);
	puts("ready");
	while (getchar() == '\n') {
		int sum = 0;

		for (int item = 0; item < 100; item++)
			sum += parse_or_default(item);
		printf("%d\n", sum);
	}
}

/* Static functions whose parameters a compiler changes. Each line of input is ten rounds of calls.
 */
#include <stdio.h>

#define KEPT __attribute__((noinline))

struct order {
	int id, weight, price;
};

static volatile int sink, answer = 42;
static volatile double ratio = 0.5;
static const char *volatile last_label;

/* The constants are dropped. */
static KEPT int scale(int factor, const char *label, double by, int amount)
{
	last_label = label;
	for (int i = 0; i < amount; i++)
		sink += (int)(factor * i * by);
	return -amount;
}

/* The pointer gives way to the members that are read, and nobody wants the result. */
static KEPT int ship(const struct order *order, int amount)
{
	amount += 5;
	sink = order->weight * amount + order->price;
	return amount;
}

/* With the first gone, the last two are still on the stack of x86-64. */
static KEPT void many(int unused, int b, int c, int d, int e, int f, int g, int h, int i)
{
	sink = b + c * d + e * f + g * h + i;
}

/* clang drops the first, and yet gives it a place further on. */
static KEPT void tag(const char *label, int amount)
{
	sink = amount;
	last_label = label;
}

KEPT int exported(double by, int small, unsigned char tiny, long large);
KEPT double halve(int number);

int exported(double by, int small, unsigned char tiny, long large)
{
	sink = (int)(by * small) + tiny + (int)large;
	return small;
}

double halve(int number)
{
	return number * ratio;
}

int main(void)
{
	char line[64];

	while (puts(""), fflush(stdout), fgets(line, sizeof(line), stdin)) {
		for (int i = 0; i < 10; i++) {
			struct order order = { i, answer + 100, answer + 200 };
			int n = answer;

			sink = scale(-7, "boxes", ratio, answer);
			ship(&order, answer);
			tag("crates", answer);
			many(sink, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, -n);
			sink = exported(ratio, i - n + 40, n + 200, -n) + (int)halve(n);
		}
	}
	return 0;
}

// Calls two overloads of a method, 7 times each.
namespace shop
{
struct cart {
	__attribute__((noinline)) void add(int item)
	{
		__asm__ volatile("" : : "r"(item), "r"(this));
	}
	__attribute__((noinline)) void add(const char *name)
	{
		__asm__ volatile("nop" : : "r"(name), "r"(this));
	}
};
} // namespace shop

int main()
{
	shop::cart cart;

	for (int i = 0; i < 7; i++) {
		cart.add(i);
		cart.add("pear");
	}
}

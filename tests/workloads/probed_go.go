// Calls a function of a stripped program 14 times.
// flags: -ldflags=-s
package main

var total int

//go:noinline
func add(item, count int) {
	total += item * count
}

func main() {
	for count := 0; count < 14; count++ {
		add(100, count)
	}
}

// Prints "ready", then spins in main.main > main.(*worker).run > main.leaf for ever.
package main

import "os"

type worker struct{ total uint64 }

//go:noinline
func leaf(total uint64) uint64 {
	for i := uint64(0); i < 1000000; i++ {
		total = total*31 + i
	}
	return total
}

//go:noinline
func (w *worker) run() {
	for {
		w.total = leaf(w.total)
	}
}

func main() {
	os.Stdout.WriteString("ready\n")
	new(worker).run()
}

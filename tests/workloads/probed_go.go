// Calls functions of a stripped program. With an argument, so that Go restarts some of them: their
// goroutines outgrow their stacks, and are preempted.
// flags: -ldflags=-s
package main

import (
	"os"
	"runtime"
)

var total int

//go:noinline
func add(item, count int) {
	total += item * count
}

// Each size of frame has its own kind of stack check.
//
//go:noinline
func descendSmall(depth int) {
	if depth > 1 {
		descendSmall(depth - 1)
	}
}

//go:noinline
func descendMedium(depth int) {
	var room [100]int
	room[depth%len(room)] = depth
	if depth > 1 {
		descendMedium(room[depth%len(room)] - 1)
	}
}

//go:noinline
func descendLarge(depth int) {
	var room [2000]int
	room[depth%len(room)] = depth
	if depth > 1 {
		descendLarge(room[depth%len(room)] - 1)
	}
}

func restart() {
	for _, descend := range []func(int){descendSmall, descendMedium, descendLarge} {
		done := make(chan bool)
		go func(descend func(int)) {
			descend(500)
			done <- true
		}(descend)
		<-done
	}
	go func() {
		for {
			runtime.GC()
		}
	}()
	for count := 0; count < 2000; count++ {
		add(100, count)
	}
}

func main() {
	if len(os.Args) > 1 {
		restart()
		return
	}
	for count := 0; count < 14; count++ {
		add(100, count)
	}
}

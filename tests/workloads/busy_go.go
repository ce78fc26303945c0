// flags: -ldflags='-s -w'

// Keeps Go's runtime busy for some milliseconds of CPU time: the collector, the scheduler, growing
// stacks, assembly, the vDSO, and a leaf with no frame. That leaf gets most of the last quarter.
package main

import (
	"crypto/sha256"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var garbage [64][]*int
var onlyLeaf bool

//go:noinline
func leaf(n int) int {
	for i := 0; i < 100000; i++ {
		n = n*31 + i
	}
	return n
}

//go:noinline
func middle(n int) int { return leaf(n) + 1 }

//go:noinline
func recurse(depth int) int {
	var frame [100]int
	if depth == 0 {
		return middle(depth)
	}
	frame[depth] = depth
	return recurse(depth-1) + frame[depth/2]
}

func work(round int, done *sync.WaitGroup) {
	recurse(30)
	for i := 0; onlyLeaf && i < 20; i++ {
		recurse(30)
	}
	sha256.Sum256(make([]byte, 1<<14))
	for i := 0; i < 500; i++ {
		garbage[round%64] = make([]*int, 20)
		time.Now()
	}
	done.Done()
}

func cpuMilliseconds() int {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return int((usage.Utime.Nano() + usage.Stime.Nano()) / 1e6)
}

func main() {
	limit, _ := strconv.Atoi(os.Args[1])
	for round := 0; round < 20 || cpuMilliseconds() < limit; round += 2 {
		onlyLeaf = limit > 0 && cpuMilliseconds() > limit/4*3
		var done sync.WaitGroup
		done.Add(2)
		go work(round, &done)
		go work(round+1, &done)
		done.Wait()
	}
}

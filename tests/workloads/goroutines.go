// Goroutines that wait in known places, for known times. usage: goroutines SCENE [COUNT]
// flags: -ldflags='-s -w'
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var never = make(chan int)

func say(line string) { os.Stdout.WriteString(line + "\n") }

// Prints a line, then waits for one from the test, or for the end of its input.
func meetTest(line string) bool {
	say(line)
	size, _ := os.Stdin.Read(make([]byte, 1))
	return size > 0
}

//go:noinline
func receives() { <-never }

//go:noinline
func sends() { make(chan int) <- 1 }

//go:noinline
func selects() {
	select {
	case <-never:
	case <-make(chan int):
	}
}

//go:noinline
func sleeps() { time.Sleep(time.Hour) }

func inlinedInner(mutex *sync.Mutex) { mutex.Lock() }

//go:noinline
func locks() {
	var mutex sync.Mutex
	mutex.Lock()
	inlinedInner(&mutex)
}

//go:noinline
func polls() {
	reader, writer, _ := os.Pipe()
	reader.Read(make([]byte, 1))
	writer.Close()
}

//go:noinline
func blocksInKernel() {
	var ends [2]int
	syscall.Pipe(ends[:])
	for {
		syscall.Read(ends[0], make([]byte, 1))
	}
}

//go:noinline
func hasLargeFrame(index int) byte {
	var buffer [60000]byte
	buffer[index] = 1
	receives()
	return buffer[index+1]
}

//go:noinline
func descends(depth int) {
	if depth == 0 {
		receives()
	} else {
		descends(depth - 1)
	}
}

// On each cue, prints Go's own account of where they all are.
func parked() {
	for _, wait := range []func(){receives, sends, selects, sleeps, locks, polls, blocksInKernel} {
		go wait()
	}
	go hasLargeFrame(len(os.Args))
	go descends(20)
	go descends(600)
	runtime.GC()
	text := make([]byte, 1<<20)
	for line := "ready"; meetTest(line); line = "done" {
		say(string(text[:runtime.Stack(text, true)]))
	}
}

type stopwatch struct{ ns int64 }

func (watch *stopwatch) time(wait func()) {
	began := time.Now()
	wait()
	atomic.AddInt64(&watch.ns, int64(time.Since(began)))
}

func (watch *stopwatch) String() string { return strconv.FormatInt(watch.ns, 10) }

var held sync.Mutex

//go:noinline
func waitsForMutex() {
	held.Lock()
	held.Unlock()
}

// These two park with the same stack pointer, at the same instruction.
//
//go:noinline
func napsShort() { time.Sleep(40 * time.Millisecond) }

//go:noinline
func napsLong() { time.Sleep(90 * time.Millisecond) }

//go:noinline
func livesBriefly() { time.Sleep(30 * time.Millisecond) }

// Prints how long each kind of wait took in all.
func timed(rounds int) {
	var mutex, short, long, brief stopwatch
	var all sync.WaitGroup
	start := func(work func()) {
		all.Add(1)
		go func() { work(); all.Done() }()
	}
	meetTest("ready")
	for i := 0; i < 13; i++ {
		delay := time.Duration(10*i) * time.Millisecond
		start(func() {
			time.Sleep(delay)
			for turn := 0; turn < 3*rounds; turn++ {
				short.time(napsShort)
				start(func() { brief.time(livesBriefly) })
				long.time(napsLong)
			}
		})
	}
	for round := 0; round < rounds; round++ {
		held.Lock()
		start(func() { mutex.time(waitsForMutex) })
		time.Sleep(300 * time.Millisecond)
		held.Unlock()
		time.Sleep(70 * time.Millisecond)
	}
	all.Wait()
	say("waitsForMutex " + mutex.String() + " napsShort " + short.String() +
		" napsLong " + long.String() + " livesBriefly " + brief.String())
	meetTest("done")
}

var turns uint64

//go:noinline
func spins() {
	for {
		turns++
	}
}

// Only a signal can make one give way to the other.
func rivals() {
	runtime.GOMAXPROCS(1)
	go spins()
	go spins()
	meetTest("ready")
}

//go:noinline
func wakesOften() {
	for {
		time.Sleep(100 * time.Millisecond)
	}
}

func crowd(count int, wait func()) {
	for i := 0; i < count; i++ {
		go wait()
	}
	meetTest("ready")
}

func main() {
	count, _ := strconv.Atoi(os.Args[len(os.Args)-1])
	switch os.Args[1] {
	case "parked":
		parked()
	case "timed":
		timed(count)
	case "rivals":
		rivals()
	case "idle":
		crowd(count, receives)
	case "busy":
		crowd(count, wakesOften)
	}
}

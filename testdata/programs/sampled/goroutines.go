// Keeps the scheduler busy, which preempts with the signal that the timers use too.
package main

import "sync"

//go:noinline
func churn(value uint64) uint64 {
	for round := 0; round < 50_000_000; round++ {
		value = value*3 + 1
	}
	return value
}

func main() {
	var group sync.WaitGroup
	for index := 0; index < 4; index++ {
		group.Add(1)
		go func() { churn(1); group.Done() }()
	}
	group.Wait()
	println("done")
}

// paths_go MODE MILLISECONDS: uses that much CPU time. "plain" and "deep" follow known call paths;
// "busy" is a small service's work, with goroutines, JSON and garbage collection.
package main

import (
	"encoding/json"
	"os"
	"sort"
	"strconv"
	"syscall"
	"time"
)

var budget time.Duration
var sink int

func spent() bool {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) > budget
}

//go:noinline
func leaf() {
	for i := 0; i < 200000; i++ {
		sink += i
	}
}

//go:noinline
func outer() {
	for !spent() {
		leaf()
	}
}

//go:noinline
func descend(levels int) byte {
	var bytes [1000]byte
	bytes[sink&511] = 1
	if levels > 1 {
		descend(levels - 1)
	} else {
		outer()
	}
	return bytes[levels]
}

type order struct {
	ID    int
	Items map[string]float64
}

func serve(requests <-chan int, replies chan<- int) {
	for id := range requests {
		orders := make([]order, 50)
		for i := range orders {
			orders[i] = order{id * i % 97, map[string]float64{strconv.Itoa(i): float64(id)}}
		}
		text, _ := json.Marshal(orders)
		_ = json.Unmarshal(text, &orders)
		sort.Slice(orders, func(a, b int) bool { return orders[a].ID < orders[b].ID })
		replies <- len(text)
	}
}

func busy() {
	requests, replies := make(chan int, 4), make(chan int, 4)
	for i := 0; i < 4; i++ {
		go serve(requests, replies)
		requests <- i
	}
	for !spent() {
		requests <- <-replies
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[2])
	budget = time.Duration(milliseconds) * time.Millisecond
	switch os.Args[1] {
	case "plain":
		outer()
	case "deep":
		descend(60)
	default:
		busy()
	}
}

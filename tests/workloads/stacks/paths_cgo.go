// paths_cgo MODE MILLISECONDS: uses that much CPU time at the end of a known call path, which
// crosses between Go's stacks and C's.
package main

/*
#pragma GCC optimize("omit-frame-pointer", "no-optimize-sibling-calls")
#include <pthread.h>

void goCallback(void);

static __attribute__((noipa)) void c_leaf(void) {
  for (volatile int i = 0; i < 200000; i = i + 1) {
  }
}
// The recursion tells these stacks from the runtime's own calls of C, even without names.
static __attribute__((noipa)) void c_descend(int levels) {
  levels > 1 ? c_descend(levels - 1) : c_leaf();
  __asm__ volatile("");
}
static __attribute__((noipa)) void c_outer(void) {
  c_descend(4);
  __asm__ volatile("");
}
// Optimized C uses the frame pointer's register like any other.
static __attribute__((noipa)) void c_clobbers(void) {
  __asm__ volatile("mov $1, %%ebp" : : : "rbp");
  c_descend(4);
}
static __attribute__((noipa)) void* c_calls_go(void* unused) {
  __asm__ volatile("mov $1, %%ebp" : : : "rbp");
  goCallback();
  return unused;
}
static void c_starts_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, c_calls_go, NULL);
  pthread_join(thread, NULL);
}
*/
import "C"

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var budget time.Duration
var sink int
var callback func()

//go:noinline
func spend(work func()) {
	var usage syscall.Rusage
	for time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) < budget {
		work()
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}

//go:noinline
func leaf() {
	for i := 0; i < 200000; i++ {
		sink += i
	}
}

//go:noinline
func inC() { C.c_outer() }

//go:noinline
func onSystemStack() {
	var callers [16]uintptr
	for i := 0; i < 500; i++ {
		sink += runtime.Callers(0, callers[:])
	}
}

//go:noinline
func inVdso() {
	for i := 0; i < 2000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//export goCallback
func goCallback() { spend(callback) }

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[2])
	budget = time.Duration(milliseconds) * time.Millisecond
	switch os.Args[1] {
	case "leaf":
		spend(leaf)
	case "c":
		spend(inC)
	case "clobbering":
		spend(func() { C.c_clobbers() })
	case "system":
		spend(onSystemStack)
	case "vdso":
		spend(inVdso)
	case "callback":
		callback = leaf
		C.c_calls_go(nil)
	case "nested":
		callback = inC
		C.c_calls_go(nil)
	case "thread":
		callback = leaf
		C.c_starts_thread()
	}
}

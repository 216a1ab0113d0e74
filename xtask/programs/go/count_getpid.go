// Counts its own calls of getpid with a tracepoint program, which cilium/ebpf loads.
// It is for guests only.
package main

import (
	"fmt"
	"log"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
)

const calls = 7

func main() {
	counter, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	check(err)
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type:    ebpf.TracePoint,
		License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			asm.LoadMapValue(asm.R1, counter.FD(), 0),
			asm.Mov.Imm(asm.R0, 1),
			asm.StoreXAdd(asm.R1, asm.R0, asm.DWord),
			asm.Return(),
		},
	})
	check(err)
	hook, err := link.Tracepoint("syscalls", "sys_enter_getpid", program, nil)
	check(err)
	defer hook.Close()

	for call := 0; call < calls; call++ {
		syscall.Getpid()
	}
	var count uint64
	check(counter.Lookup(uint32(0), &count))
	// The Go runtime may call getpid too.
	if count < calls {
		log.Fatalf("counted %d of %d calls", count, calls)
	}
	fmt.Println("counted every call")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package procedure

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// hintBlock is how many calls' memory is fetched at a time, while as many earlier ones run.
const hintBlock = 32

// A Panic tells of a call that panicked.
type Panic struct {
	Index int
	// Text has the value and the stack.
	Text string
}

// Run makes all of a batch's calls, and returns the first panic, if any. A call that panics leaves a zero result.
func (p *Procedure) Run(b *Batch) (first *Panic) {
	block := b.Count
	if p.hint != nil && b.Count > 1 {
		block = hintBlock
		p.prefetch(b, 0)
	}
	for b.Next = 0; b.Next < b.Count; {
		if b.End = min(b.Next+block, b.Count); b.End < b.Count {
			p.prefetch(b, b.End)
		}
		for b.Next < b.End {
			p.runOn(b, &first)
		}
	}
	return first
}

func (p *Procedure) prefetch(b *Batch, first int) {
	defer func() { _ = recover() }() // a hint never changes a result, and a bad argument is the procedure's to report
	offsets := b.offsets[:min(hintBlock, b.Count-first)]
	p.hint(b, first, offsets)
	raw.PrefetchScattered(b.Part, raw.Bytes(offsets), len(offsets), raw.Size[int](), 1)
}

func (p *Procedure) runOn(b *Batch, first **Panic) {
	defer func() {
		if b.Next == b.End {
			return
		}
		value := recover()
		if value == nil {
			// The goroutine holds the worker's lock and cannot be saved, so the only other outcome is a hang.
			panic(fmt.Sprintf("%v called runtime.Goexit, as testing's FailNow does", p))
		}
		if *first == nil {
			*first = &Panic{b.Next, fmt.Sprintf("%.512s\n%s", fmt.Sprint(value), ownFrames(string(debug.Stack())))}
		}
		if len(b.Results) > 0 {
			clear(b.Results[b.Next*p.ResultSize:][:p.ResultSize])
		}
		b.Next++
	}()
	p.loop(b)
	b.Next = b.End
}

// ownFrames cuts a stack down to what lies between the panic and the library.
func ownFrames(stack string) string {
	if _, below, found := strings.Cut(stack, "\npanic("); found {
		stack = "panic(" + below
	}
	if end := strings.Index(stack, "procedure.(*Procedure).runOn("); end >= 0 {
		stack = stack[:strings.LastIndexByte(stack[:end], '\n')+1]
	}
	return strings.TrimSpace(stack)
}

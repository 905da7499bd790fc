// Package procedure holds the program's procedures: the functions that a worker runs on the parts of resident windows.
// Package osc declares them, ranks name them by their ID, and the worker, which is the same program, looks them up.
package procedure

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"runtime/debug"
	"strings"

	"github.com/gorun-hpc/mpi/internal/datatype"
)

// MaxValue is the size of the largest argument or result, which any transport of the library carries whole.
const MaxValue = 16 << 10

// maxName keeps a name within the text of an error.
const maxName = 128

// An ID names a procedure between processes.
type ID struct {
	// Name is a hash of the name, and Types of the layouts of the three types.
	Name, Types uint64
}

// A Loop calls a procedure for a batch's arguments from Next on.
type Loop func(b *Batch)

// A Batch is the calls of one request.
type Batch struct {
	Part []byte
	From int
	// Args holds Count arguments. Results has room for as many results, or is empty if they are not wanted.
	Args, Results []byte
	Count         int
	// Next is the index of the call in progress.
	Next int
}

// A Procedure is a declared function. It does not change, except that a second of its name makes it invalid.
type Procedure struct {
	Name string
	ID   ID
	// Signature spells out the types.
	Signature           string
	ArgSize, ResultSize int

	loop Loop
	err  error
}

func (p *Procedure) String() string { return fmt.Sprintf("procedure %.*q", maxName, p.Name) }

// Err says why the procedure cannot be used, or is nil.
func (p *Procedure) Err() error { return p.err }

// New declares a procedure on parts of element, from arg to result. If that is not possible, its Err says why.
func New(name string, element, arg, result datatype.Key, loop Loop) *Procedure {
	t, elementErr := element.Type()
	a, argErr := valueType("argument", arg)
	r, resultErr := valueType("result", result)
	p := &Procedure{
		Name: name, ID: ID{hash(name), hash(t.Size, t.Layout, a.Size, a.Layout, r.Size, r.Layout)},
		Signature: fmt.Sprintf("func([]%s, int, %s) %s", t.Name, a.Name, r.Name), ArgSize: a.Size, ResultSize: r.Size,
		loop: loop, err: cmp.Or(elementErr, argErr, resultErr),
	}
	switch {
	case name == "" || len(name) > maxName:
		p.err = fmt.Errorf("a name has 1 to %d bytes", maxName)
	case loop == nil:
		p.err = errors.New("nil function")
	}
	if p.err == nil {
		register(p)
	}
	return p
}

// valueType is Key.Type for an argument or a result, which unlike an element may be empty.
func valueType(role string, key datatype.Key) (*datatype.Type, error) {
	t, err := key.Type()
	switch {
	case t.Size == 0:
		return t, nil
	case t.Size > MaxValue:
		return t, fmt.Errorf("%s type %s has %d bytes, and the limit is %d", role, t.Name, t.Size, MaxValue)
	case err != nil:
		return t, fmt.Errorf("%s type %s holds pointers", role, t.Name)
	}
	return t, nil
}

func hash(values ...any) uint64 {
	h := fnv.New64a()
	fmt.Fprintln(h, values...)
	return h.Sum64()
}

// A Panic tells of a call that panicked.
type Panic struct {
	Index int
	// Text has the value and the stack.
	Text string
}

// Run makes all of a batch's calls, and returns the first panic, if any. A call that panics leaves a zero result.
func (p *Procedure) Run(b *Batch) (first *Panic) {
	for b.Next = 0; b.Next < b.Count; {
		p.runOn(b, &first)
	}
	return first
}

func (p *Procedure) runOn(b *Batch, first **Panic) {
	defer func() {
		if b.Next == b.Count {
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
	b.Next = b.Count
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

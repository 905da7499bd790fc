// Package procedure holds the program's procedures: the functions that a worker runs on the parts of resident windows.
// Package osc declares them, ranks name them by their ID, and the worker, which is the same program, looks them up.
package procedure

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"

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

// A Loop calls a procedure for a batch's arguments from Next to End.
type Loop func(b *Batch)

// A Hint fills offsets with the bytes of the part that the calls from first on will use.
type Hint func(b *Batch, first int, offsets []int)

// A Batch is the calls of one request.
type Batch struct {
	Part []byte
	From int
	// Args holds Count arguments. Results has room for as many results, or is empty if they are not wanted.
	Args, Results []byte
	Count         int
	// Next is the index of the call in progress.
	Next, End int

	offsets [hintBlock]int
}

// A Procedure is a declared function. It does not change while a rank runs.
type Procedure struct {
	Name string
	ID   ID
	// Signature spells out the types.
	Signature           string
	ArgSize, ResultSize int

	loop Loop
	hint Hint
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

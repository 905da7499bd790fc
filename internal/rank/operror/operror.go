// Package operror builds the errors that packages mpi, osc and dpu return to the application. It adds the
// package and the operation to each, and shows the result to an observer, which package rank installs.
//
// The observer exists because an application may answer an error by ending its process in any way, so gorun has
// to hear of the error first. There is one observer for the whole process, just as there is one exit status.
package operror

import (
	"fmt"
	"sync/atomic"
)

var observer atomic.Pointer[func(error)]

// Observe has f called with each later error, on the goroutine that is about to return it.
func Observe(f func(error)) { observer.Store(&f) }

// A Prefix is the name of a public package, with which that package's errors begin.
type Prefix string

// Op names the operation in an error. It passes nil through.
func (p Prefix) Op(op string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %s: %w", p, op, err)
	if f := observer.Load(); f != nil {
		(*f)(err)
	}
	return err
}

// Rank is Op for an operation, such as "Put to", that has a peer.
func (p Prefix) Rank(op string, rank int, err error) error {
	if err == nil {
		return nil
	}
	return p.withRank(op, rank, err)
}

// withRank is kept out of Rank, so that Rank is inlined and success costs its caller one comparison.
//
//go:noinline
func (p Prefix) withRank(op string, rank int, err error) error {
	return p.Op(fmt.Sprintf("%s rank %d", op, rank), err)
}

// Package witness shows one observer each error on its way to the application.
//
// An application may answer an error by ending its process in any way, so gorun has to hear of the error first.
// An exit status belongs to a process, and so does the observer.
package witness

import "sync/atomic"

var observer atomic.Pointer[func(error)]

// Observe has f called with each later error, on the goroutine that is about to return it.
func Observe(f func(error)) { observer.Store(&f) }

// Error shows err to the observer, if there is one, and returns it.
func Error(err error) error {
	if f := observer.Load(); f != nil {
		(*f)(err)
	}
	return err
}

package rank

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gorun-hpc/mpi/internal/boot/stacks"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
)

// maxUnmatched bounds the unexpected messages that are listed for each communicator.
const maxUnmatched = 8

// A Describer is something that can hold a job up without waiting in the engine.
type Describer interface {
	// Describe returns a line for each thing that it is doing. The lock is held.
	Describe() []string
}

// Show adds d to the rank's description, until hide is called.
func (r *Rank) Show(d Describer) (hide func()) {
	r.describers[d] = struct{}{}
	return func() { delete(r.describers, d) }
}

// Describe implements boot.Observer.
func (r *Rank) Describe() string {
	if r.worker == nil {
		return r.describe()
	}
	// A procedure that does not return keeps the lock.
	described := make(chan string, 1)
	go func() { described <- r.describe() }()
	for {
		if line := r.worker.Activity.Describe(); line != "" {
			return line
		}
		select {
		case text := <-described:
			return text
		case <-time.After(worker.WorthTelling):
		}
	}
}

func (r *Rank) describe() string {
	if r.closing.Load() {
		return "has finished, and waits for the other ranks to"
	}
	r.Engine.Lock()
	defer r.Engine.Unlock()
	var lines []string
	for _, w := range r.Engine.Waits() {
		lines = append(lines, fmt.Sprintf("waits%s for: %s", callSite(w.Callers), w.What))
	}
	var others []string
	for d := range r.describers {
		others = append(others, d.Describe()...)
	}
	slices.Sort(others)
	lines = slices.Concat(lines, others, r.Initiator.Describe())
	if len(lines) == 0 {
		lines = []string{"is not asleep in the library"}
	}
	for _, m := range r.Messages.Unmatched(maxUnmatched) {
		lines = append(lines, "has not received: "+m)
	}
	return strings.Join(lines, "\n")
}

// maxListed bounds the requests that are listed for one call.
const maxListed = 256

// ListRequests describes a wait for "all" or "any" of n requests. pending returns nil for one that has finished.
func ListRequests(quantifier string, n int, pending func(i int) fmt.Stringer) string {
	var list strings.Builder
	count := 0
	for i := range n {
		if request := pending(i); request != nil {
			if count++; count <= maxListed {
				fmt.Fprintf(&list, "\n  request %d: %v", i, request)
			}
		}
	}
	if count > maxListed {
		fmt.Fprintf(&list, "\n  and %d more", count-maxListed)
	}
	return fmt.Sprintf("%s of its requests, with %d of %d pending%s", quantifier, count, n, &list)
}

// callSite names the library function that the application called, and from where.
func callSite(callers []uintptr) string {
	if call := stacks.CallIn(callers); call.Place != "" {
		return " in " + call.String()
	}
	return ""
}

// callName returns the bare name of the library function that the application called, for a trace.
func callName(callers []uintptr) string {
	entry := stacks.CallIn(callers).Function
	if name := entry[strings.LastIndexByte(entry, '.')+1:]; name != "" && unicode.IsUpper(rune(name[0])) {
		return name
	}
	return "Wait"
}

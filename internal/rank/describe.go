package rank

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"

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

const module = "github.com/gorun-hpc/mpi"

// callSite names the library function that the application called, and from where.
func callSite(callers []uintptr) string {
	entry, caller := entryPoint(callers)
	if caller.PC == 0 {
		return ""
	}
	return fmt.Sprintf(" in %s at %s:%d", entry, caller.File, caller.Line)
}

// callName returns the bare name of the library function that the application called, for a trace.
func callName(callers []uintptr) string {
	entry, _ := entryPoint(callers)
	if name := entry[strings.LastIndexByte(entry, '.')+1:]; name != "" && unicode.IsUpper(rune(name[0])) {
		return name
	}
	return "Wait"
}

// entryPoint returns the outermost of the library's functions on a stack, and its caller if the stack reaches that far.
func entryPoint(callers []uintptr) (entry string, caller runtime.Frame) {
	for frames, more := runtime.CallersFrames(callers), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !inLibrary(frame) {
			return entry, frame
		}
		entry = strings.ReplaceAll(frame.Function[strings.LastIndexByte(frame.Function, '/')+1:], "[...]", "")
	}
	return entry, runtime.Frame{}
}

// inLibrary reports whether a frame is in a package that can stand between an application's call and a wait.
func inLibrary(frame runtime.Frame) bool {
	rest, ok := strings.CutPrefix(frame.Function, module)
	if !ok || strings.HasSuffix(frame.File, "_test.go") {
		return false
	}
	for _, pkg := range []string{".", "/osc.", "/osc/internal/", "/dpu.", "/pml.", "/internal/"} {
		if strings.HasPrefix(rest, pkg) {
			return true
		}
	}
	return false
}

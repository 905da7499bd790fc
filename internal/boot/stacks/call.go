// Package stacks tells the application's frames from the library's, and reports what a rank's goroutines do outside the
// library.
package stacks

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// A Call is the application's call of a function of the library.
type Call struct {
	// Function is like "mpi.Recv". Place is a file and a line, or empty if the stack does not reach that far.
	Function, Place string
}

func (c Call) String() string {
	if c.Place == "" {
		return c.Function
	}
	return c.Function + " at " + c.Place
}

// CallIn returns the call with which a stack has entered the library. Its innermost frame is the library's.
func CallIn(callers []uintptr) (call Call) {
	for frames, more := runtime.CallersFrames(callers), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !inLibrary(frame) {
			if frame.PC != 0 && frame.Function != "runtime.goexit" {
				call.Place = placeOf(frame)
			}
			break
		}
		call.Function = frame.Function
	}
	call.Function = shortName(call.Function)
	return call
}

func placeOf(frame runtime.Frame) string { return fmt.Sprintf("%s:%d", frame.File, frame.Line) }

func shortName(function string) string {
	return strings.ReplaceAll(function[strings.LastIndexByte(function, '/')+1:], "[...]", "")
}

func inLibrary(frame runtime.Frame) bool {
	rest, ok := strings.CutPrefix(frame.Function, settings.Module)
	if !ok || strings.HasSuffix(frame.File, "_test.go") {
		return false
	}
	for _, pkg := range []string{".", "/osc.", "/osc/internal/", "/dpu.", "/pml.", "/btl.", "/btl/", "/mpitest.", "/internal/"} {
		if strings.HasPrefix(rest, pkg) {
			return true
		}
	}
	return false
}

// inApplication reports whether a frame is neither the library's, nor in a package that the library too may have called.
func inApplication(frame runtime.Frame) bool {
	switch {
	case strings.HasSuffix(frame.File, "_test.go"):
		return true
	case inLibrary(frame), strings.HasSuffix(frame.File, "_testmain.go"), strings.HasPrefix(frame.Function, "golang.org/x/sys/"):
		return false
	}
	first, _, nested := strings.Cut(frame.Function, "/")
	if !nested {
		first, _, _ = strings.Cut(first, ".")
	}
	// A path without a domain is the standard library's, unless a module of the program has it.
	return strings.ContainsAny(first, ".%") || first == "main" || moduleRoots()[first]
}

// moduleRoots has the first element of each module's path.
var moduleRoots = sync.OnceValue(func() map[string]bool {
	roots := map[string]bool{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			first, _, _ := strings.Cut(module.Path, "/")
			roots[first] = first != ""
		}
	}
	return roots
})

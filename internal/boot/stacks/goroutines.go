package stacks

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// These bound a rank's description.
const (
	maxStacks = 8
	maxFrames = 12
)

// labelKey is the profiler's label that says whose a goroutine is, where ranks share a process.
const labelKey = "mpi.rank"

// Own gives the calling goroutine, and those that it starts from now on, to an owner.
func Own(ctx context.Context, owner string) context.Context {
	ctx = pprof.WithLabels(ctx, pprof.Labels(labelKey, owner))
	pprof.SetGoroutineLabels(ctx)
	return ctx
}

// A Snapshot has the process's goroutines, at one moment.
type Snapshot []stack

// A stack is that of count goroutines.
type stack struct {
	count   int
	labels  string
	callers []uintptr
}

// Take reads the goroutine profile, because unlike runtime.Stack that has the labels, and each stack only once.
func Take() (s Snapshot) {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	for line := range strings.Lines(profile.String()) {
		if labels, ok := strings.CutPrefix(line, "# labels: "); ok && len(s) > 0 {
			s[len(s)-1].labels = labels
		}
		count, callers, _ := strings.Cut(line, " @ ")
		if n, err := strconv.Atoi(count); err == nil {
			next := stack{count: n}
			for word := range strings.FieldsSeq(callers) {
				pc, _ := strconv.ParseUint(word, 0, 64)
				next.callers = append(next.callers, uintptr(pc))
			}
			s = append(s, next)
		}
	}
	return s
}

// Of returns the goroutines that Own has given to an owner.
func (s Snapshot) Of(owner string) Snapshot {
	label := fmt.Sprintf("%q:%q", labelKey, owner)
	return slices.DeleteFunc(slices.Clone(s), func(s stack) bool { return !strings.Contains(s.labels, label) })
}

// A finding is what some of the application's goroutines do.
type finding struct {
	count int
	text  string
	// main says that the goroutine is the one that runs the rank.
	main bool
}

// String describes the application's goroutines, but for those asleep in the library, which can say more of them.
func (s Snapshot) String() string {
	var findings []finding
	for _, stack := range s {
		if f := stack.examine(); f.text != "" {
			findings = append(findings, f)
		}
	}
	slices.SortStableFunc(findings, func(a, b finding) int {
		if a.main != b.main {
			return map[bool]int{true: -1, false: 1}[a.main]
		}
		return cmp.Compare(a.text, b.text)
	})
	var b strings.Builder
	rest := 0
	for i, f := range findings {
		switch {
		case i >= maxStacks:
			rest += f.count
		case f.count == 1:
			fmt.Fprintf(&b, "a goroutine is %s\n", f.text)
		default:
			fmt.Fprintf(&b, "%d goroutines are %s\n", f.count, f.text)
		}
	}
	if rest > 0 {
		fmt.Fprintf(&b, "goroutines not shown: %d\n", rest)
	}
	return b.String()
}

func (s stack) examine() finding {
	var frames []runtime.Frame
	for all, more := runtime.CallersFrames(s.callers), true; more; {
		var frame runtime.Frame
		frame, more = all.Next()
		frames = append(frames, frame)
	}
	has := func(frames []runtime.Frame, functions ...string) bool {
		return slices.ContainsFunc(frames, func(f runtime.Frame) bool { return slices.Contains(functions, f.Function) })
	}
	f := finding{count: s.count, main: has(frames, "runtime.main", settings.Module+"/mpitest.(*job).runRank")}
	first := slices.IndexFunc(frames, inApplication)
	if first < 0 || has(frames[:first], settings.Module+"/internal/bml/progress.(*Engine).park") {
		return f
	}
	for _, frame := range slices.Backward(frames[:first]) {
		if inLibrary(frame) {
			f.text = "in " + Call{shortName(frame.Function), placeOf(frames[first])}.String()
			return f
		}
	}
	f.text = "outside the library"
	if first > 0 && !strings.HasPrefix(frames[first-1].Function, "runtime.asyncPreempt") {
		f.text += ", in " + activityOf(frames[first-1].Function)
	}
	f.text += ":"
	own := slices.DeleteFunc(frames[first:], func(f runtime.Frame) bool { return !inApplication(f) })
	for _, frame := range own[:min(len(own), maxFrames)] {
		f.text += fmt.Sprintf("\n  %s at %s", shortName(frame.Function), placeOf(frame))
	}
	if len(own) > maxFrames {
		f.text += "\n  ..."
	}
	return f
}

// activityOf names a function that the application has called, or the statement for which the compiler has.
func activityOf(function string) string {
	switch function {
	case "runtime.chanrecv1", "runtime.chanrecv2":
		return "a receive from a channel"
	case "runtime.chansend1":
		return "a send to a channel"
	case "runtime.selectgo", "runtime.block":
		return "a select"
	}
	return shortName(function)
}

package proc

import (
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
)

// Ignorable lists the signals that Ignored can know about. For all others that end a process, Go's runtime installs
// a handler before any code runs, and does not tell what it replaced.
var Ignorable = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU}

// Ignored returns the signals that the process was started to ignore. Its first call must come before any
// signal.Notify for them.
//
// SIGQUIT gets a handler too, so it is taken to go with SIGINT: a shell ignores both in a command started with "&".
var Ignored = sync.OnceValue(func() []syscall.Signal {
	mask := ignoredMask()
	return slices.DeleteFunc(slices.Clone(Ignorable), func(sig syscall.Signal) bool {
		if sig == syscall.SIGQUIT {
			sig = syscall.SIGINT
		}
		// The runtime knows about SIGHUP and SIGINT even where the system does not say.
		return mask&(1<<(sig-1)) == 0 && !signal.Ignored(sig)
	})
})

// Heeded returns those of the signals that are not Ignored, since signal.Notify would end their being ignored, also
// for the caller's children. One of them must not be Ignorable: to signal.Notify, none means all.
func Heeded(signals ...syscall.Signal) []os.Signal {
	var heeded []os.Signal
	for _, sig := range signals {
		if !slices.Contains(Ignored(), sig) {
			heeded = append(heeded, sig)
		}
	}
	return heeded
}

// KeepIgnoring undoes the runtime's handling of an Ignored signal, which would end the process.
func KeepIgnoring() {
	for _, sig := range Ignored() {
		signal.Ignore(sig)
	}
}

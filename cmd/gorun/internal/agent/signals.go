package agent

import (
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// passOnIgnored has the agent's children ignore the named signals, and none that only the agent was started to ignore.
// A child inherits an ignored signal, and gets the default action for a handled one.
func passOnIgnored(names []string) {
	for _, sig := range proc.Ignorable {
		if slices.Contains(names, unix.SignalName(sig)) {
			signal.Ignore(sig)
		} else if slices.Contains(proc.Ignored(), sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

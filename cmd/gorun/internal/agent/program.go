package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A choice finds the program that has to be the host's worker: that of its lowest rank with procedures. Only the ranks
// can tell, since a wrapper may run anything, and something else for each. So the choice is made when all have called
// Init, where they would wait for each other anyway.
type choice struct {
	// from is the lowest rank with procedures so far, or nil.
	from   *rank
	hellos int
	// incomplete says that some ranks may never call Init.
	incomplete bool
	// chosen closes once from is final. Any goroutine may then read it.
	chosen chan struct{}
}

// consider takes what a rank says of its program.
func (c *choice) consider(r *rank, p *offload.Program) {
	c.hellos++
	r.procedures = p
	if p == nil {
		return
	}
	loser := r
	if !c.isChosen() && (c.from == nil || r.local < c.from.local) {
		loser, c.from = c.from, r
	}
	if loser != nil {
		loser.procedures.Env = nil
	}
}

func (c *choice) isChosen() bool {
	select {
	case <-c.chosen:
		return true
	default:
		return false
	}
}

// program returns nil if any worker will do.
func (c *choice) program() *offload.Program {
	if c.from == nil {
		return nil
	}
	return c.from.procedures
}

func (c *choice) awaitProgram(ctx context.Context) (*offload.Program, error) {
	select {
	case <-c.chosen:
		return c.program(), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// runsProceduresOf reports whether the worker has all of a rank's procedures, which may depend on its arguments.
func (c *choice) runsProceduresOf(r *rank) bool {
	own, chosen := r.procedures, c.program()
	return own == nil || chosen != nil && own.Path == chosen.Path && slices.Equal(own.Args, chosen.Args)
}

// chooseProgram makes the choice, if the time has come. A job in which no rank calls Init gets no worker.
func (a *agent) chooseProgram() {
	w := &a.worker
	if w.isChosen() || w.hellos == 0 || w.hellos < len(a.ranks) && !w.incomplete {
		return
	}
	close(w.chosen)
	if w.start != nil {
		w.start()
	}
}

// buildProgram has gorun build the chosen program for a godpu on another platform. It runs outside the event loop.
func (a *agent) buildProgram(ctx context.Context, platform string) (path string, err error) {
	app, running := a.plan.Ranks[a.worker.from.local].App, a.worker.program().Path
	if !a.plan.Apps[app].Program.Package || !sameFile(running, a.ready.commands[app].Path) {
		return "", fmt.Errorf("gorun did not build %s, and so cannot build it for %s: name its Go package, without a wrapper, or set %s to a build for that platform",
			running, platform, settings.DPUProgram)
	}
	a.gorun.Send(proto.Build{App: app, Platform: platform})
	built, err := expect[proto.Built](ctx, a.deliveries.Take)
	switch {
	case err != nil:
		return "", err
	case built.Err != "":
		return "", errors.New(built.Err)
	}
	return a.locate(ctx, built.Program, "", a.deliveries.Take)
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second) // which is false for nil
}

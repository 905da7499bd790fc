package boot

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot/pmi"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// keyAbort names the status of an abort, in Slurm's name service and as a flag.
const keyAbort = "gompi-abort"

// A rank leaves the phase running only once, for the one of the next two in which it enters the job's last fence.
const (
	starting int32 = iota
	running
	finishing
	aborting
)

// A pmi2Launcher gives srun --mpi=pmi2 the status of an Abort. Slurm's own abort kills the tasks, and srun then reports
// that signal, whatever any of them has exited with. So all ranks must exit with the status by themselves.
//
// The rank that aborts publishes the status, and has Slurm send the step SIGWINCH, which harms no wrapper. Each rank
// then looks the status up, and exits after the last fence. If that takes too long, Slurm's abort ends the job after all.
type pmi2Launcher struct {
	Launcher
	client       *pmi.Client
	signals      chan os.Signal
	stopWatching func()
	phase        atomic.Int32
}

// newPMI2Launcher precedes the exchange, so that every rank heeds the signal by when any has left Init.
func newPMI2Launcher(l Launcher, c *pmi.Client) *pmi2Launcher {
	p := &pmi2Launcher{Launcher: l, client: c, signals: make(chan os.Signal, 1)}
	signal.Notify(p.signals, syscall.SIGWINCH)
	p.stopWatching = sync.OnceFunc(func() {
		signal.Stop(p.signals)
		close(p.signals)
	})
	return p
}

func (p *pmi2Launcher) Exchange(ctx context.Context, entry directory.Entry) (*directory.Directory, error) {
	d, err := p.Launcher.Exchange(ctx, entry)
	if err == nil && p.phase.CompareAndSwap(starting, running) {
		go p.watch()
	}
	return d, err
}

// watch exits once the job is aborted. The signal alone proves nothing: a terminal or the user may have sent it.
func (p *pmi2Launcher) watch() {
	for range p.signals {
		if status := p.published(context.Background()); status != 0 && p.phase.CompareAndSwap(running, aborting) {
			p.exit(status)
		}
	}
}

// published returns 0 unless a rank has aborted.
func (p *pmi2Launcher) published(ctx context.Context) int {
	text, _ := p.client.Lookup(ctx, keyAbort)
	status, _ := strconv.Atoi(text)
	return status
}

func (p *pmi2Launcher) Abort(f Failure) {
	// A rank that has died passes no fence.
	if f.Follows == PeerLost || !p.phase.CompareAndSwap(running, aborting) {
		p.yield()
	} else if status, err := p.announce(f.Status()); err == nil {
		p.exit(status)
	}
	p.Launcher.Abort(f)
}

// yield does not return if another goroutine is about to exit.
func (p *pmi2Launcher) yield() {
	if p.phase.Load() == aborting {
		select {}
	}
}

// patience bounds a step of an abort. srun answers the ranks' lookups one by one.
func (p *pmi2Launcher) patience() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), 5*time.Second+time.Duration(p.client.Size)*time.Millisecond)
}

// announce tells all ranks of an abort, unless another rank has, and returns the job's status.
func (p *pmi2Launcher) announce(status int) (int, error) {
	if p.client.Size == 1 {
		return status, nil
	}
	// Often all ranks abort at once, and they should not all call on Slurm's controller.
	time.Sleep(rand.N(min(time.Duration(p.client.Size)*time.Millisecond, 2*time.Second)))
	ctx, cancel := p.patience()
	defer cancel()
	if earlier := p.published(ctx); earlier != 0 {
		return earlier, nil
	}
	if err := p.client.Flag(ctx, keyAbort, status); err != nil {
		return 0, err
	}
	if err := p.client.Publish(ctx, keyAbort, strconv.Itoa(status)); err != nil {
		return 0, err
	}
	return status, exec.CommandContext(ctx, "scancel", fmt.Sprintf("--signal=%d", syscall.SIGWINCH), slurmStep()).Run()
}

// exit ends this process together with the other ranks.
func (p *pmi2Launcher) exit(status int) {
	ctx, cancel := p.patience()
	if p.client.Fence(ctx) != nil {
		p.Launcher.Abort(Failure{Code: status})
	}
	cancel()
	os.Exit(status)
}

// Finish must not succeed because ranks that abort have completed its fence.
func (p *pmi2Launcher) Finish(ctx context.Context) error {
	p.phase.CompareAndSwap(running, finishing)
	p.yield()
	if err := p.Launcher.Finish(ctx); err != nil {
		return err
	}
	if status := p.client.Flagged(ctx, keyAbort); status != 0 {
		os.Exit(status)
	}
	return nil
}

func (p *pmi2Launcher) Close(report *trace.Stats) error {
	p.phase.CompareAndSwap(running, finishing)
	p.stopWatching()
	return p.Launcher.Close(report)
}

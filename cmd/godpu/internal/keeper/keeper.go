// Package keeper runs a job's worker below a process that holds it to its limits, and that ends it and all that it has
// started when godpu says so or is killed.
//
// The keeper is godpu's own executable. It reads an Order from its input, the end of which ends the job, and writes the
// worker's id and then an Outcome to its output. Its standard error and its descriptor 3 are the worker's output and session.
package keeper

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// An Order describes a worker's process.
type Order struct {
	Path      string
	Args, Env []string
	// Scratch, unless it is empty, is its working directory, which is removed when it has ended.
	Scratch string
	// Memory, in bytes, and Threads limit it together with its descendants.
	Memory, Threads int
}

// An Outcome says how a worker's process has ended.
type Outcome struct {
	// How completes a sentence about the process.
	How        string
	CPU        time.Duration
	PeakMemory int
}

// A report is a keeper's message, with one of its fields set.
type report struct {
	PID     int
	Outcome Outcome
}

const (
	// role is a keeper's only argument.
	role = "(keeper)"

	checkPeriod = 50 * time.Millisecond
	// Finding a worker's descendants means looking at every process, which takes long on a busy machine.
	searchPeriod = time.Second
)

// StandIn turns this process into a keeper, and does not return, if it was started as one.
func StandIn() {
	if len(os.Args) != 2 || os.Args[1] != role {
		return
	}
	// A service manager may signal all of godpu's processes, and it is for godpu to say when a job ends.
	proc.KeepIgnoring()
	signal.Notify(make(chan os.Signal, 1), proc.Heeded(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)...)
	var order Order
	if gob.NewDecoder(os.Stdin).Decode(&order) != nil {
		os.Exit(1)
	}
	// Nothing is done about a failure to write, which means that godpu is gone.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	out := gob.NewEncoder(os.Stdout)
	outcome, err := keep(order, func(pid int) { _ = out.Encode(report{PID: pid}) })
	_ = os.RemoveAll(order.Scratch) // nobody could do better
	if err != nil {
		outcome.How = fmt.Sprint("could not be started: ", err)
	}
	_ = out.Encode(report{Outcome: outcome})
	os.Exit(0)
}

func keep(order Order, started func(pid int)) (outcome Outcome, err error) {
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return outcome, err
	}
	session := os.NewFile(offload.SessionFD, "session")
	command := proc.Command{Path: order.Path, Args: order.Args, Env: order.Env, Dir: order.Scratch, Files: []*os.File{nothing, os.Stderr, os.Stderr, session}}
	adopting := proc.AdoptOrphans() // without that, Sweep still finds those that stay in the session
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	pid, err := proc.Start(command)
	if errors.Is(err, syscall.ENOENT) && proc.CheckExecutable(order.Path) == nil {
		err = errors.New("this machine lacks its dynamic loader: build it with CGO_ENABLED=0")
	}
	if err != nil {
		return outcome, err
	}
	session.Close()
	proc.KillFirst(pid)
	started(pid)

	outcome = watch(order, pid, exits)
	collect := func() (more bool) { return proc.Reap(func(int, syscall.WaitStatus) {}) }
	if collect() {
		proc.SignalGroup(pid, syscall.SIGKILL)
		select {
		case <-exits:
		case <-time.After(searchPeriod):
		}
	}
	if collect() || !adopting {
		proc.Sweep(os.Getpid())
		collect()
	}
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // fails only for bad arguments
	outcome.CPU = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	outcome.PeakMemory = max(outcome.PeakMemory, int(usage.Maxrss)*proc.MaxrssUnit)
	return outcome, nil
}

// watch returns when the worker has ended, or has to.
func watch(order Order, pid int, exits <-chan os.Signal) (outcome Outcome) {
	dismissed := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(dismissed)
	}()
	ticker := time.NewTicker(checkPeriod)
	defer ticker.Stop()
	family, found := []int{pid}, make(chan []int)
	go func() {
		for range time.Tick(searchPeriod) {
			found <- proc.Descendants(os.Getpid())
		}
	}()
	for outcome.How == "" {
		select {
		case family = <-found:
		case <-dismissed:
			outcome.How = "was ended by godpu"
		case <-exits:
			proc.Reap(func(child int, status syscall.WaitStatus) {
				if child == pid {
					outcome.How = proto.StatusOf(status).String()
				}
			})
		case <-ticker.C:
			usage := proc.UsageOf(family)
			outcome.How, outcome.PeakMemory = order.excess(usage), max(outcome.PeakMemory, usage.Memory)
		}
	}
	return outcome
}

// excess says which limit a usage is beyond, if any.
func (o Order) excess(u proc.Usage) string {
	switch {
	case u.Memory > o.Memory:
		return fmt.Sprintf("was ended for using %.1f MiB of memory, where godpu's --memory allows %.1f MiB", float64(u.Memory)/(1<<20), float64(o.Memory)/(1<<20))
	case u.Threads > o.Threads:
		return fmt.Sprintf("was ended for having %d threads, where godpu's --os-threads allows %d", u.Threads, o.Threads)
	}
	return ""
}

// Package keeper runs a job's worker below a process that holds it to its limits, and that ends it and all that it has
// started when godpu says so or is killed.
//
// The keeper is godpu's own executable. It reads an Order from its input, the end of which ends the job, and writes an
// Outcome to its output. Its standard error and its descriptor 3 are the worker's output and session.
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

const (
	// role is a keeper's only argument.
	role = "(keeper)"

	checkPeriod = 50 * time.Millisecond
	// Finding a worker's descendants means looking at every process, so it is done only in one of so many checks.
	checksPerSearch = 20
)

// StandIn turns this process into a keeper, and does not return, if it was started as one.
func StandIn() {
	if len(os.Args) != 2 || os.Args[1] != role {
		return
	}
	// A service manager may signal all of godpu's processes, and it is for godpu to say when a job ends.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	var order Order
	if gob.NewDecoder(os.Stdin).Decode(&order) != nil {
		os.Exit(1)
	}
	outcome, err := keep(order)
	_ = os.RemoveAll(order.Scratch) // nobody could do better
	if err != nil {
		outcome.How = fmt.Sprint("could not be started: ", err)
	}
	_ = gob.NewEncoder(os.Stdout).Encode(outcome) // godpu may be gone
	os.Exit(0)
}

func keep(order Order) (outcome Outcome, err error) {
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return outcome, err
	}
	session := os.NewFile(offload.SessionFD, "session")
	command := proc.Command{Path: order.Path, Args: order.Args, Env: order.Env, Dir: order.Scratch, Files: []*os.File{nothing, os.Stderr, os.Stderr, session}}
	proc.AdoptOrphans() // without that, Sweep still finds those that stay in the session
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

	outcome = watch(order, pid, exits)
	proc.Sweep(os.Getpid())
	proc.Reap(func(int, syscall.WaitStatus) {})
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
	family := []int{pid}
	for checks := 0; outcome.How == ""; {
		select {
		case <-dismissed:
			outcome.How = "was ended by godpu"
		case <-exits:
			proc.Reap(func(child int, status syscall.WaitStatus) {
				if child == pid {
					outcome.How = proto.StatusOf(status).String()
				}
			})
		case <-ticker.C:
			if checks++; checks%checksPerSearch == 0 {
				family = proc.Descendants(os.Getpid())
			}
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

package keeper

import (
	"encoding/gob"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A Process is godpu's hold on a worker and its keeper.
type Process struct {
	// Session leads to the worker.
	Session net.Conn
	// Ended is closed once nothing of the job runs any more, and its output has been written.
	Ended chan struct{}

	keeper   *os.Process
	worker   atomic.Int64
	lifeline io.WriteCloser
	outcome  Outcome
}

// patience is how long a keeper may take to clean up.
const patience = 10 * time.Second

// starting keeps a keeper from starting while another is between fork and exec. That one may still have a new program
// open for writing, and the kernel would refuse to run it.
var starting sync.Mutex

// Start starts a worker, with the executable at self as its keeper. The caller must call End.
func Start(self string, order Order, output io.Writer) (_ *Process, err error) {
	defer func() {
		if err != nil {
			_ = os.RemoveAll(order.Scratch) // err is what matters
		}
	}()
	session, theirs, err := sock.ChildPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: self, Args: []string{"godpu", role}, Stderr: output, ExtraFiles: []*os.File{theirs},
		SysProcAttr: proc.NewKeeper(), WaitDelay: time.Second,
	}
	p := &Process{Session: session, Ended: make(chan struct{})}
	reports, err := cmd.StdoutPipe()
	if err == nil {
		p.lifeline, err = cmd.StdinPipe()
	}
	if err == nil {
		starting.Lock()
		err = cmd.Start()
		starting.Unlock()
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	p.keeper = cmd.Process
	go func() {
		_ = gob.NewEncoder(p.lifeline).Encode(order) // this fails only if the keeper does
		in := gob.NewDecoder(reports)
		for r := (report{}); in.Decode(&r) == nil; {
			p.worker.Store(int64(r.PID))
			p.outcome = r.Outcome
		}
		_ = cmd.Wait()
		if p.outcome.How == "" {
			proc.Sweep(cmd.Process.Pid)
			_ = os.RemoveAll(order.Scratch)
			p.outcome.How = "lost its keeper, which " + proto.StatusOf(cmd.ProcessState.Sys().(syscall.WaitStatus)).String()
		}
		close(p.Ended)
	}()
	return p, nil
}

// Usage returns what the worker and its descendants use now.
func (p *Process) Usage() proc.Usage { return proc.UsageOf(proc.Descendants(p.keeper.Pid)) }

// Stopped reports whether the worker or its keeper is.
func (p *Process) Stopped() bool {
	return proc.UsageOf([]int{p.keeper.Pid, int(p.worker.Load())}).Stopped
}

// End kills what is left of the job, and waits for that.
func (p *Process) End() Outcome {
	p.lifeline.Close()
	_ = p.keeper.Signal(syscall.SIGCONT) // it may have ended
	defer time.AfterFunc(patience, func() { _ = p.keeper.Kill() }).Stop()
	<-p.Ended
	p.Session.Close()
	return p.outcome
}

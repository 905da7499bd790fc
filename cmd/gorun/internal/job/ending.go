package job

import (
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

// stopTimeout is how long a stuck agent, or a reader that takes no output, may
// hold up a gorun that has been told to stop.
const stopTimeout = 2 * time.Second

// terminate asks the ranks to end, because the job has failed.
func (j *job) terminate() {
	if !j.ending {
		j.sendAll(proto.Terminate{})
		j.startGrace()
	}
}

func (j *job) startGrace() {
	j.ending = true
	j.after(j.grace, func() { j.sendAll(proto.Kill{}) })
}

func (j *job) timeUp() {
	end := func() {
		j.terminate()
		j.giveUpAfter(j.grace+stopTimeout, j.timedOut())
	}
	switch {
	case j.running == 0:
	case j.ending:
		end()
	default:
		j.setOutcome(j.timedOut())
		// The report takes as long as answers keep coming.
		j.describeRanks(end)
	}
}

func (j *job) signalled(sig syscall.Signal) {
	switch sig {
	case syscall.SIGQUIT:
		j.describeRanks(nil)
	case syscall.SIGTSTP:
		j.suspend()
	case syscall.SIGCONT:
		for _, conn := range j.conns() {
			conn.Pause(false)
		}
		j.forward(sig)
	case syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP:
		j.interrupt(sig)
	default:
		j.forward(sig)
	}
}

func (j *job) forward(sig syscall.Signal) { j.sendAll(proto.Signal{Name: unix.SignalName(sig)}) }

// interrupt passes on a signal that asks the job to end, and kills the ranks on a second Ctrl-C.
func (j *job) interrupt(sig syscall.Signal) {
	if j.ending && sig == syscall.SIGINT {
		j.sendAll(proto.Kill{})
		j.giveUpAfter(stopTimeout, interrupted(sig))
		return
	}
	j.forward(sig)
	if !j.ending {
		j.startGrace()
	}
	j.giveUpAfter(j.grace+stopTimeout, interrupted(sig))
}

// giveUpAfter ends run after d even if some output is still undelivered. A job that had succeeded then fails with why.
func (j *job) giveUpAfter(d time.Duration, why proto.ExitError) {
	j.after(d, func() {
		if j.outcome().Code == 0 {
			j.ownOutcome = &why
		}
		j.conclude()
		j.after(stopTimeout/10, func() { j.events.End(proto.ExitError{Code: j.outcome().Code}) })
	})
}

// suspend stops the whole job, as Ctrl-Z stops a pipeline.
func (j *job) suspend() {
	// The ranks have no terminal, and there the kernel may discard SIGTSTP.
	j.forward(syscall.SIGSTOP)
	conns := j.conns()
	for _, conn := range conns {
		conn.Pause(true)
	}
	for _, conn := range conns {
		conn.Flush(time.Second)
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
}

// conns returns the connections on which gorun's heartbeats may be awaited.
func (j *job) conns() []*control.Conn {
	conns := slices.Clone(j.members)
	for _, h := range j.hosts {
		conns = append(conns, h.agent.Conn)
	}
	return conns
}

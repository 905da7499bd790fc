package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

func (a *agent) accept(l *net.UnixListener) {
	lobby := sock.NewLobby()
	for {
		caller, err := lobby.Accept(l, ownUserOnly)
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				a.gorun.Send(proto.Errorf(proto.StatusFailed, "the agent on host %s cannot admit its ranks: %v", a.plan.Host, err))
			}
			return
		}
		go a.relay(caller)
	}
}

func ownUserOnly(conn net.Conn) (net.Conn, error) {
	if err := control.CheckPeer(conn.(*net.UnixConn)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// relay serves one connection from a rank.
func (a *agent) relay(caller *sock.Caller) {
	conn := control.New(caller, caller)
	defer conn.Close()
	m, _ := conn.Receive(context.Background())
	hello, ok := m.(boot.Hello)
	if !ok || caller.Admit() != nil {
		return
	}
	var program *offload.Program
	if hello.Procedures && hello.Version == boot.Version {
		conn.Send(boot.WhichProgram{})
		m, _ = conn.Receive(context.Background())
		answer, ok := m.(boot.Program)
		if !ok {
			return
		}
		program = (*offload.Program)(&answer)
	}
	admitted := make(chan *rank, 1)
	a.post(func() {
		r, err := a.admit(hello, program, caller.Conn.(*net.UnixConn), conn)
		if err != nil {
			conn.Send(boot.Welcome{Refusal: err.Error()})
		}
		admitted <- r
	})
	r := <-admitted
	for r != nil {
		m, err := conn.Receive(context.Background())
		if err != nil {
			a.post(func() { a.hungUp(r) })
			return
		}
		a.post(func() { a.fromRank(r, m) })
	}
}

func (a *agent) admit(hello boot.Hello, program *offload.Program, sock *net.UnixConn, conn *control.Conn) (*rank, error) {
	r := a.rank(hello.Rank)
	switch {
	case hello.Version != boot.Version:
		return nil, fmt.Errorf("the program speaks protocol version %d and gorun version %d: build both from the same release", hello.Version, boot.Version)
	case r == nil:
		return nil, fmt.Errorf("rank %d was not started on host %s", hello.Rank, a.plan.Host)
	case r.conn != nil:
		return nil, fmt.Errorf("rank %d has already joined the job, and can do so only once", hello.Rank)
	case r.status != nil:
		return nil, fmt.Errorf("the process that gorun started as rank %d has exited: a wrapper must wait for its program", hello.Rank)
	}
	r.sock, r.conn, r.program = sock, conn, control.PeerProcess(sock)
	a.worker.consider(r, program)
	a.chooseProgram()
	a.welcome(r)
	return r, nil
}

// welcome tells a rank about its job, once it has connected and the worker's roster is known.
func (a *agent) welcome(r *rank) {
	if r.conn == nil || !a.worker.rosterKnown {
		return
	}
	r.welcomed = true
	job := boot.Job{
		Rank: r.number, Size: a.plan.Size, LocalRank: r.local, LocalSize: len(a.ranks),
		Host: a.plan.Host, MultiHost: a.plan.MultiHost || offload.OffHost(a.plan.DPU), Secret: a.plan.Secret,
		Inspect: a.plan.Inspect,
	}
	if a.worker.runsProceduresOf(r) || !a.autoDPU() {
		job.Worker = a.worker.roster.For(r.local)
	}
	r.conn.Send(boot.Welcome{Job: job})
	for _, m := range a.broadcasts {
		r.conn.Send(m)
	}
}

func (a *agent) fromRank(r *rank, m any) {
	switch m := m.(type) {
	case boot.WrappedUp:
		r.wrapping = false
		a.checkWrapUp()
		return
	case boot.Alive:
		a.gorun.Send(m)
		return
	case boot.Address:
		m.Pid = r.programPid()
		a.gorun.Send(proto.FromRank{Rank: r.number, Message: m})
		return
	case boot.Description:
		m.Pid = cmp.Or(m.Pid, r.programPid())
		a.gorun.Send(proto.FromRank{Rank: r.number, Message: m})
		return
	case boot.Sample:
		if m.Sample.Profile != nil {
			a.queueProfile(r.number, m.Sample.Profile)
			m.Sample.Profile = nil
		}
		a.gorun.Send(proto.FromRank{Rank: r.number, Message: m})
		return
	case boot.Failure:
		if r.terminated {
			a.gorun.Send(proto.LateFailure{Rank: r.number, Failure: m})
			return
		}
		r.aborted = true
	}
	a.gorun.Send(proto.FromRank{Rank: r.number, Message: m})
}

func (a *agent) broadcast(m any) {
	if _, finished := m.(boot.Finished); finished {
		a.released = true
	}
	a.broadcasts = append(a.broadcasts, m)
	for _, r := range a.ranks {
		if r.welcomed {
			r.conn.Send(m)
		}
	}
}

// peerClosed reports a hang-up that the connection's reader may not have reached yet.
func peerClosed(sock *net.UnixConn) bool {
	raw, err := sock.SyscallConn()
	if err != nil {
		return true
	}
	polled := []unix.PollFd{{Events: unix.POLLIN}}
	err = raw.Control(func(fd uintptr) {
		polled[0].Fd = int32(fd)
		_, _ = unix.Poll(polled, 0)
	})
	return err != nil || polled[0].Revents&unix.POLLHUP != 0
}

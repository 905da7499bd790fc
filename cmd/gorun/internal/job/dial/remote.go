package dial

import (
	"context"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

// A Shell reaches other hosts.
type Shell struct {
	Installer
	// Command is ssh, or what replaces it.
	Command []string
	Turns   *Turns
	// Late is nil unless the hosts may have yet to come up.
	Late *Late
}

// Late says how to wait for hosts that start at the same time as gorun.
type Late struct {
	Limit time.Duration
	// Waiting is called after each login that has found its host absent.
	Waiting func(login string, cause error)
}

// Dial starts an agent on the host that login names. A port of 0 leaves the choice to ssh.
func (s Shell) Dial(ctx context.Context, login string, port int) (*Agent, error) {
	talk, platforms, err := s.login(ctx, login, port)
	if err != nil {
		return nil, err
	}
	c := talk.child
	defer c.killWhenDone(ctx)()
	if err := talk.install(ctx, login, platforms); err != nil {
		return nil, talk.abandon(err)
	}
	if _, err := talk.ask(order(proto.ModeKeeper)); err != nil {
		return nil, talk.abandon(err)
	}
	if _, err := talk.Write(talk.marker[:]); err != nil {
		return nil, talk.abandon(err)
	}
	talk.setDeadline(time.Time{})

	a := &Agent{Conn: control.New(talk.output, c.stdin), child: c}
	for _, uname := range platforms {
		a.Platform, _ = program.ParseUname(uname) // install has checked it
	}
	a.Send(proto.KeepAlive{Timeout: s.Timeout})
	a.KeepAlive(s.Timeout)
	return a, a.greet(ctx)
}

package dial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/frame"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A Group is gorun on many nodes, started by one command such as srun, which gives its input to a shell on each of them.
// They need another way for their agents' messages, and only report their failures here.
type Group struct {
	talk conversation
	// failures holds each node's cause, once there is one.
	failures map[string]context.Context
	// Failed ends at the first failure of a node or of the command. Its cause is for Abandon.
	Failed context.Context
}

// StartGroup starts cmd, whose shells know their nodes by SLURMD_NODENAME, and has each of them become gorun with the
// argument mode. Its input is what Send writes.
func (in Installer) StartGroup(ctx context.Context, cmd *exec.Cmd, nodes []string, mode string) (*Group, error) {
	// Ctrl-C and Ctrl-Z must reach only gorun, which passes them on.
	cmd.SysProcAttr = proc.NewSession()
	c, err := start(cmd, (*exec.Cmd).Wait)
	if err != nil {
		return nil, err
	}
	g := &Group{talk: in.converse(c, nodes), failures: map[string]context.Context{}}
	defer context.AfterFunc(ctx, func() { c.stdout.Close() })()
	platforms, err := g.talk.begin()
	if err == nil {
		err = g.talk.install(ctx, "the nodes", platforms)
	}
	if err == nil {
		_, err = g.talk.ask(order(mode))
	}
	if err != nil {
		return nil, g.Abandon(err)
	}
	g.talk.setDeadline(time.Time{})
	g.watch()
	return g, nil
}

// Marker returns what a node needs for Report.
func (g *Group) Marker() frame.Marker { return g.talk.marker }

// Report tells a Group why a node has failed, on the output that the node's shell had.
func Report(w io.Writer, m frame.Marker, node string, cause error) {
	fmt.Fprintf(w, "%s %s failed %v\n", m[:], node, cause)
}

// Send gives the nodes all of their input. If that fails, Failed ends.
func (g *Group) Send(input []byte) {
	go func() {
		_, _ = g.talk.child.stdin.Write(input)
		g.talk.child.stdin.Close()
	}()
}

func (g *Group) watch() {
	over, end := context.WithCancelCause(context.Background())
	failed, fail := context.WithCancelCause(over)
	g.Failed = failed
	record := map[string]context.CancelCauseFunc{}
	for _, node := range g.talk.nodes {
		g.failures[node], record[node] = context.WithCancelCause(over)
	}
	go func() {
		defer fail(nil)
		for {
			node, _, err := g.talk.hear()
			if failure, ok := errors.AsType[*NodeError](err); ok && record[node] != nil {
				record[node](failure.Cause)
				fail(err)
			} else if err != nil {
				end(err)
				return
			}
		}
	}()
}

// Adopt has the group explain the loss of a node's agent.
func (g *Group) Adopt(node string, a *Agent) {
	a.explain = func(err error) error {
		select {
		case <-g.failures[node].Done():
		case <-time.After(time.Second):
		}
		if cause := context.Cause(g.failures[node]); cause != nil && !closed(cause) {
			return cause
		}
		if closed(err) {
			err = errors.New("the connection closed")
		}
		return g.withOutput(err)
	}
}

func (g *Group) withOutput(err error) error {
	if said := g.talk.child.stderr.String(); said != "" {
		return fmt.Errorf("%w: %s", err, said)
	}
	return err
}

// Abandon ends a group whose start has failed with err, and returns the best explanation.
func (g *Group) Abandon(err error) error {
	c := g.talk.child
	failure, ofNodes := errors.AsType[*NodeError](err)
	switch {
	case ofNodes && errors.Is(err, os.ErrDeadlineExceeded):
		failure.Cause = silence{control.MaxSilence(g.talk.Timeout), c.stderr.String()}
	case ofNodes && closed(err):
		g.end(time.Second)
		failure.Cause = g.withOutput(errors.New("its shell has ended"))
	case closed(err):
		g.end(time.Second)
		return c.explain(err)
	}
	g.end(0)
	return err
}

// Close waits for the command to end, as it does once all agents have been hung up.
func (g *Group) Close() { g.end(5 * time.Second) }

// end gives the command that long to exit. Then it asks the command to end its tasks, which a kill would not do.
func (g *Group) end(patience time.Duration) {
	c := g.talk.child
	c.stdin.Close()
	select {
	case <-c.exited:
	case <-time.After(patience):
		proc.SignalGroup(c.pid, syscall.SIGTERM)
		c.wait()
	}
}

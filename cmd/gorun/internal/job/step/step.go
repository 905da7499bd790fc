// Package step starts agents inside a Slurm allocation, as the tasks of one job step. srun's standard input takes gorun
// and a secret to the nodes. It goes to all of them alike, so the agents call back over package join's channel.
package step

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/dial"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/join"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

// A Step is a running srun.
type Step struct {
	// Agents holds each node's agent, by the node's name.
	Agents map[string]*dial.Agent

	group *dial.Group
}

// Start starts an agent on each of the nodes, which are of one component of the job. That is NoComponent unless the
// job is heterogeneous.
func Start(ctx context.Context, in dial.Installer, component int, nodes []string) (*Step, error) {
	if err := join.CheckRoom(len(nodes)); err != nil {
		return nil, err
	}
	t := ticket{Channel: join.Channel{Secret: []byte(rand.Text() + rand.Text()), Timeout: in.Timeout}, Env: jobVariables(os.Environ())}
	t.Host, _ = os.Hostname() // Slurm gives the nodes an address too
	l, err := listen(ctx, t.Channel)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	group, err := in.StartGroup(ctx, srun(component, nodes), nodes, Mode)
	if err != nil {
		return nil, err
	}
	t.Port, t.Marker = l.Port(), group.Marker()
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(t); err != nil {
		return nil, group.Abandon(err)
	}
	group.Send(input.Bytes())

	s := &Step{Agents: map[string]*dial.Agent{}, group: group}
	if err := s.admit(ctx, l, nodes, control.MaxSilence(in.Timeout)); err != nil {
		for _, a := range s.Agents {
			a.Hangup()
		}
		return nil, group.Abandon(err)
	}
	return s, nil
}

var errAllCame = errors.New("all nodes have called")

// admit waits for the agent of every node, or for the first failure.
func (s *Step) admit(ctx context.Context, l *join.Listener, nodes []string, limit time.Duration) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(s.group.Failed, func() { stop(context.Cause(s.group.Failed)) })()
	defer time.AfterFunc(limit, func() { stop(os.ErrDeadlineExceeded) }).Stop()
	var mu sync.Mutex
	var greetings sync.WaitGroup
	for {
		c, err := l.Accept(ctx)
		if err != nil {
			break
		}
		greetings.Go(func() {
			node := c.Greeting.Name
			a, err := c.Agent(ctx)
			if err != nil || !slices.Contains(nodes, node) {
				c.Close() // the node calls again, or reports why not
				return
			}
			s.group.Adopt(node, a)
			mu.Lock()
			defer mu.Unlock()
			if s.Agents[node] = a; len(s.Agents) == len(nodes) {
				stop(errAllCame)
			}
		})
	}
	greetings.Wait()
	switch err := context.Cause(ctx); {
	case errors.Is(err, errAllCame):
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &dial.NodeError{Nodes: slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return s.Agents[node] != nil }), Cause: err}
	default:
		return err
	}
}

// Close waits for the step to end, as it does once all of its agents have been hung up.
func (s *Step) Close() { s.group.Close() }

// listen takes a port of SrunPortRange if there is one, since a firewall may then let the nodes reach no other.
func listen(ctx context.Context, ch join.Channel) (l *join.Listener, err error) {
	first, last := srunPorts(ctx)
	count := last - first + 1
	for i, start := 0, mathrand.IntN(count); i < count; i++ {
		if l, err = ch.Listen(fmt.Sprint(":", first+(start+i)%count)); err == nil {
			return l, nil
		}
	}
	if first != 0 {
		err = fmt.Errorf("no port of Slurm's SrunPortRange is free: %w", err)
	}
	return nil, err
}

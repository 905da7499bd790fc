package step

import (
	"context"
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/agent"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/frame"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/dial"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/join"
)

// Mode is the first argument that makes gorun a task of the step.
const Mode = "agent-task"

// A ticket is a task's input. Unlike arguments and variables, that is hidden from other users and from the ranks.
type ticket struct {
	Channel join.Channel
	// Host is the name of gorun's host.
	Host   string
	Port   int
	Marker frame.Marker
	// Env holds the job's variables.
	Env []string
}

// Task calls the gorun that has started this process, and keeps an agent for it.
func Task() error {
	// Slurm signals all processes of a step. When its task ends, it kills the others.
	agent.Bystand()

	var t ticket
	if err := gob.NewDecoder(os.Stdin).Decode(&t); err != nil {
		return fmt.Errorf("read what gorun has sent through srun: %w", err)
	}
	node := os.Getenv("SLURMD_NODENAME")
	err := t.serve(node)
	if err != nil {
		dial.Report(os.Stdout, t.Marker, node, err)
	}
	return err
}

func (t ticket) serve(node string) error {
	// The first is where this node has heard srun from.
	var addresses []string
	for _, host := range []string{os.Getenv("SLURM_LAUNCH_NODE_IPADDR"), t.Host} {
		if host != "" {
			addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(t.Port)))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), t.Channel.Timeout)
	defer cancel()
	c, err := t.Channel.Dial(ctx, addresses, join.Greeting{Name: node})
	if err != nil {
		return fmt.Errorf("its agent cannot call gorun back: %w", err)
	}
	env := agentEnviron(os.Environ(), t.Env)
	os.Clearenv()
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(name, value) // it refuses only what is no variable
	}
	return c.Serve(context.Background())
}

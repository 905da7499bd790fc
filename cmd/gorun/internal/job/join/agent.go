package join

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/agent"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/dial"
)

// lastWord bounds the wait for what should follow a hang-up at once.
const lastWord = 2 * time.Second

// Agent takes over an accepted connection whose caller runs Serve.
func (c *Conn) Agent(ctx context.Context) (*dial.Agent, error) {
	return dial.Over(ctx, c, c.Greeting.Platform, c.timeout)
}

// Serve runs an agent over a dialled connection, which it closes, and is that agent's keeper. It returns once the
// agent and all that it started have ended. They do when the other side hangs up, or ctx ends, or this process does.
func (c *Conn) Serve(ctx context.Context) error {
	defer c.Close()
	cmd, err := agent.Command()
	if err != nil {
		return err
	}
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	// With exec's own pipe, Wait would discard what the agent said last.
	reports, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	cmd.Stdout = stdout
	err = cmd.Start()
	stdout.Close()
	if err != nil {
		return err
	}

	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	go func() {
		defer hangUp()
		// The loss of either end shows as the end of the stream at the other.
		_, _ = io.Copy(orders, c)
		_, _ = io.Copy(io.Discard, c)
	}()
	go func() {
		_, _ = io.Copy(c, reports)
		_ = c.CloseWrite()
		_, _ = io.Copy(io.Discard, reports)
	}()
	context.AfterFunc(ctx, func() {
		orders.Close()
		time.AfterFunc(lastWord, func() { _ = cmd.Process.Kill() }) // in case it is stopped
	})
	err = agent.Wait(cmd)
	// Closing first could reset the connection, and lose the agent's last report.
	select {
	case <-ctx.Done():
	case <-time.After(lastWord):
	}
	return err
}

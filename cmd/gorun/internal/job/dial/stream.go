package dial

import (
	"context"
	"io"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

// Over returns the agent at the other end of a stream, which it takes over. timeout is as in Shell. Since another
// process has started that agent, Hangup does not wait for its end.
func Over(ctx context.Context, stream io.ReadWriteCloser, platform program.Platform, timeout time.Duration) (*Agent, error) {
	none := &child{stderr: new(tail), exited: make(chan struct{})}
	close(none.exited)
	a := &Agent{Conn: control.New(stream, stream), Platform: platform, child: none}
	a.Send(proto.KeepAlive{Timeout: timeout})
	a.KeepAlive(timeout)
	return a, a.greet(ctx)
}

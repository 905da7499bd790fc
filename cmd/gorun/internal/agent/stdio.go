package agent

import (
	"bytes"
	"os"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// At most outputWindow reads of a stream are on their way to gorun's reader.
// Beyond that the ranks' pipes fill, and their writes wait.
const (
	outputWindow     = 16
	minRead, maxRead = 1 << 10, 64 << 10
	// For each stream, gorun holds at most jobOutput bytes, and the buffers of one agent take at most hostOutput.
	jobOutput, hostOutput = 32 << 20, 8 << 20
)

// readSize returns the most that one read takes, on a host that has local of the job's ranks.
func readSize(local, size int) int {
	return max(minRead, min(maxRead, jobOutput/outputWindow*local/size, hostOutput/local))
}

// start starts a process whose output goes to gorun as the given rank's.
func (a *agent) start(rank int, c proc.Command, stdin *os.File, more ...*os.File) (pid int, err error) {
	c.Files = []*os.File{stdin}
	for stream := range proto.Streams {
		r, w, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		defer w.Close()
		c.Files = append(c.Files, w)
		a.pipes = append(a.pipes, r)
		a.pumps.Go(func() { a.pump(rank, stream, r) })
	}
	c.Files = append(c.Files, more...)
	return proc.Start(c)
}

func (a *agent) pump(rank int, stream proto.Stream, pipe *os.File) {
	defer pipe.Close()
	buf, most := make([]byte, minRead), readSize(len(a.plan.Ranks), a.plan.Size)
	for wrote := false; ; wrote = true {
		// A process that escaped the sweep could hold the pipe open for ever.
		if a.swept.Load() {
			_ = pipe.SetReadDeadline(time.Now().Add(shortWait))
		}
		n, _ := pipe.Read(buf)
		if n > 0 || wrote {
			a.credits[stream] <- struct{}{}
			a.gorun.Send(proto.Output{Rank: rank, Stream: stream, Data: bytes.Clone(buf[:n])})
		}
		if n == 0 {
			return
		}
		if n == len(buf) && n < most {
			buf = make([]byte, most)
		}
	}
}

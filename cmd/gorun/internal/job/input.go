package job

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// maxInput bounds an Input. Only one is under way at a time, since a pipe shows nothing beyond what it holds.
const maxInput = 1 << 20

// A relay carries gorun's standard input to a rank that cannot have the descriptor itself.
type relay struct {
	source inputSource
	// taken delivers the size of each InputTaken.
	taken chan int
}

// routeInput starts a relay if the rank that gets standard input needs one.
func (j *job) routeInput() {
	if j.inputRank == proto.NoInput {
		return
	}
	if h := j.ranks[j.inputRank].host; h.agent.InputFD == 0 || !canHandOverInput() {
		j.relay = &relay{source: newInputSource(os.Stdin), taken: make(chan int, 1)}
	}
}

// canHandOverInput reports whether a rank may read gorun's standard input itself.
func canHandOverInput() bool {
	// Job control would not keep a rank, which is in another session, from a terminal's input.
	if _, err := unix.IoctlGetWinsize(unix.Stdin, unix.TIOCGWINSZ); err == nil {
		return false
	}
	// A rank that made such a socket non-blocking would have gorun's writes fail.
	in, _ := os.Stdin.Stat()
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if out, _ := f.Stat(); os.SameFile(in, out) {
			return false
		}
	}
	// nohup replaces a terminal with a descriptor that cannot be read, where a rank should see an empty input.
	flags, err := unix.FcntlInt(uintptr(unix.Stdin), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_ACCMODE != unix.O_WRONLY
}

// run sends the input to h, until it or the rank ends.
func (r *relay) run(h *host) {
	buf := make([]byte, maxInput)
	for {
		n := r.source.peek(buf)
		h.agent.Send(proto.Input{Data: bytes.Clone(buf[:n])})
		if n == 0 || <-r.taken < n {
			return
		}
	}
}

// took consumes what the rank has read. It runs in the event loop, so that gorun cannot exit first.
func (r *relay) took(size int) {
	r.source.consume(size)
	r.taken <- size
}

package agent

import (
	"context"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// openInput returns the standard input of Plan.InputRank, or nil if that rank is not on this host.
func (a *agent) openInput(start proto.Start) (*os.File, error) {
	here := slices.ContainsFunc(a.plan.Ranks, func(r proto.Rank) bool { return r.Rank == a.plan.InputRank })
	if start.InputFD != 0 {
		syscall.CloseOnExec(start.InputFD)
		lent := os.NewFile(uintptr(start.InputFD), "stdin")
		if here && !start.Relayed {
			return lent, nil
		}
		lent.Close()
	}
	if !here {
		return nil, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// What is left in a pipe can be asked at its read end only, on some systems.
	gauge, err := unix.FcntlInt(r.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var feeding sync.WaitGroup
	feeding.Go(func() {
		defer unix.Close(gauge)
		a.feed(ctx, w, gauge)
	})
	a.endInput = func() {
		cancel()
		feeding.Wait()
	}
	return r, nil
}

// feed writes each Input to the rank's pipe, and tells gorun how much of it the rank has read: all, unless ctx ends first.
func (a *agent) feed(ctx context.Context, w *os.File, gauge int) {
	defer w.Close()
	defer context.AfterFunc(ctx, func() { _ = w.SetWriteDeadline(time.Now()) })()
	for ctx.Err() == nil {
		data, _ := a.input.Take(ctx)
		if len(data) == 0 {
			return
		}
		written, _ := w.Write(data)
		a.gorun.Send(proto.InputTaken{Size: max(written-awaitEmpty(ctx, gauge), 0)})
	}
}

// awaitEmpty waits until a pipe is empty or ctx ends, and returns the bytes left in it. No event announces an empty
// pipe, which is why this polls.
func awaitEmpty(ctx context.Context, pipe int) (left int) {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 100*time.Millisecond) {
		last := ctx.Err() != nil
		if n, _ := unix.IoctlGetInt(pipe, fionread); n == 0 || last {
			return n
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

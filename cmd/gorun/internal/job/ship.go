package job

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
)

// chunkSize is small because each host's connection keeps buffers for the largest message that it has encoded. The
// chunks in its queue are parts of the one copy that all hosts share.
const chunkSize = 64 << 10

func (h *host) beginCopy(path string) *statusline.Task {
	return statusline.Stderr.Begin(fmt.Sprintf("copying %s to %s", filepath.Base(path), h.Name))
}

// ship sends one of the job's programs. If paced, each chunk waits until the one before it is written, so that an order
// to stop does not queue behind them all. Otherwise it returns at once, and its caller can notice the loss of the host.
func (s *setup) ship(ctx context.Context, h *host, path string, task *statusline.Task, paced bool) error {
	content, err := s.read(path)
	if err != nil {
		return err
	}
	sent := 0
	for chunk := range slices.Chunk(content, chunkSize) {
		before, written := int64(sent), make(chan struct{})
		h.agent.Then(func() {
			task.Copied(before, int64(len(content)))
			close(written)
		})
		if paced {
			select {
			case <-written:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		h.agent.Send(proto.Chunk{Data: chunk})
		sent += len(chunk)
	}
	h.agent.Send(proto.Chunk{})
	return nil
}

func (s *setup) read(path string) (content []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files[path] == nil {
		s.files[path], err = os.ReadFile(path)
	}
	return s.files[path], err
}

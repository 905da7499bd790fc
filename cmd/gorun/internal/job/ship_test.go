package job

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/dial"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestHostsShareOneCopyOfTheProgram(t *testing.T) {
	const hosts, size, perHost = 100, 8 << 20, 256 << 10
	path := filepath.Join(t.TempDir(), "program")
	require.NoError(t, os.WriteFile(path, make([]byte, size), 0o600))
	s := &setup{files: map[string][]byte{}}
	before := liveBytes()
	for range hosts {
		// The host takes the start of the program, and then stalls.
		far, near := io.Pipe()
		silent, _ := io.Pipe()
		h := &host{agent: &dial.Agent{Conn: control.New(silent, near)}}
		task := h.beginCopy(path)
		t.Cleanup(func() {
			task.End()
			h.agent.Close()
			far.Close()
			silent.Close()
		})
		require.NoError(t, s.ship(t.Context(), h, path, task, false))
		_, err := io.CopyN(io.Discard, far, 3*chunkSize)
		require.NoError(t, err)
	}
	grown := liveBytes() - before
	t.Logf("%d KiB for each host", (grown-size)/hosts>>10)
	assert.Less(t, grown, size+hosts*perHost)
}

package sock

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

func TestDescriptorsAboveAFreeOneAreCounted(t *testing.T) {
	var before syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before))
	// The error is at most a step for each run of numbers in use.
	for _, c := range []struct{ limit, delta int }{{512, 0}, {4096, 20}} {
		t.Run(fmt.Sprint(c.limit), func(t *testing.T) {
			if before.Max < uint64(c.limit) {
				testenv.Missing(t, fmt.Sprint("a limit of ", c.limit, " open files"), "raise ulimit -Hn")
			}
			require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(c.limit), Max: before.Max}))
			defer func() { assert.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before)) }()
			file, err := os.Open(os.DevNull)
			require.NoError(t, err)
			defer file.Close()
			few, _, err := Descriptors()
			require.NoError(t, err)
			for range c.limit / 4 {
				fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, c.limit/2)
				require.NoError(t, err)
				defer unix.Close(fd)
			}
			many, limit, err := Descriptors()
			require.NoError(t, err)
			assert.Equal(t, c.limit, limit)
			assert.InDelta(t, c.limit/4, many-few, float64(c.delta))
		})
	}
}

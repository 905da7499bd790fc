package mpitest_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// release lets block return, in this process.
var release = make(chan struct{}, 1)

var (
	pid   = osc.NewProc("pid", func([]int, int, int) int { return os.Getpid() })
	block = osc.NewProc("block", func([]int, int, int) int {
		<-release
		return 0
	})
)

// calling has rank 0 call a procedure on rank 1.
func calling(p *osc.Proc[int, int, int], result []int) func(context.Context, *mpi.Comm) error {
	return func(ctx context.Context, world *mpi.Comm) error {
		w, err := osc.Allocate[int](ctx, world, 1, osc.Resident())
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			err = p.Call(ctx, w, []int{0}, result, 1)
		}
		return errors.Join(err, w.Close(ctx))
	}
}

const namesBlock = `(?s)stuck after .*\nthe DPU worker:\n  procedure "block" has not returned`

func TestAStuckJobNamesItsProcedure(t *testing.T) {
	t.Parallel()
	text := failureOf(t, 2, calling(block, make([]int, 1)), mpitest.DPU("local"), mpitest.Timeout(2*time.Second))
	assert.Regexp(t, namesBlock, text)
	release <- struct{}{}
}

func TestAGodpuRunsTheTestBinaryAsItsWorker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	realjob.Watch(t)
	require.NoError(t, realjob.Variant{}.Build(dir, "cmd/godpu"))
	secret := filepath.Join(dir, "secret")
	require.NoError(t, os.WriteFile(secret, []byte(strings.Repeat("secret", 8)), 0o600))
	godpu := exec.Command(filepath.Join(dir, "godpu"), "--listen", "127.0.0.1:0", "--secret-file", secret, "--allow-programs")
	godpu.Env = append(os.Environ(), "GORUN_CACHE="+t.TempDir())
	pipe, err := godpu.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, godpu.Start())
	log := bufio.NewReader(pipe)
	defer func() {
		assert.NoError(t, godpu.Process.Signal(os.Interrupt))
		rest, _ := io.ReadAll(log)
		assert.NoError(t, godpu.Wait())
		assert.NotContains(t, string(rest), "job output", "it runs no test")
	}()
	first, _ := log.ReadString('\n')
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(first)
	require.NotNil(t, address, first)

	dpu, withSecret, result := mpitest.DPU(address[1]), mpitest.Setting("GORUN_DPU_SECRET_FILE", secret), make([]int, 1)
	mpitest.Run(t, 2, calling(pid, result), dpu, withSecret)
	assert.NotContains(t, []int{0, os.Getpid(), godpu.Process.Pid}, result[0])
	assert.Regexp(t, namesBlock, failureOf(t, 2, calling(block, result), dpu, withSecret, mpitest.Timeout(2*time.Second)))
}

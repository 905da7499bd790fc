//go:build ucx && cgo && linux

package ucx_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// ring prepares a job on several hosts that leaves the transports open. Each rank runs a line of shell first.
func ring(t *testing.T, hosts, prepare string, flags ...string) *exec.Cmd {
	t.Setenv("UCX_TLS", "all")
	flags = append(flags, "--timeout", "5m", "-H", hosts, "--rsh", netns.Loopback(t), "--dpu", "off", "--stats")
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "UCX_") || name == "LD_PRELOAD" {
			flags = append(flags, "-x", name)
		}
	}
	return exec.Command(built("gorun"), slices.Concat(flags, []string{"sh", "-c", prepare + ` "$0" ring`, built("suite")})...)
}

// lockLittle leaves UCX less than it wants even with the guest's short queues. Root would ignore the limit.
const lockLittle = "ulimit -l 2048; exec setpriv --bounding-set -ipc_lock"

func TestTooLittleLockedMemoryForVerbsIsSaidOnce(t *testing.T) {
	testenv.Verbs(t)
	stdout, stderr := realjob.Run(t, ring(t, "a:2,b", lockLittle), 0)
	assert.Equal(t, "ok ring\nall cases passed\n", stdout)
	assert.Equal(t, 1, strings.Count(stderr, "warning"), stderr)
	assert.Regexp(t, `on host [ab], .* ucx is passed over: too little locked memory .* ulimit -l is 2048 KiB`, stderr)
	assert.Regexp(t, ` tcp +send`, stderr)
	assert.NotRegexp(t, ` ucx +send|UCX  `, stderr)
}

func TestTooLittleLockedMemoryForVerbsThatWereAskedForIsAnError(t *testing.T) {
	testenv.Verbs(t)
	stdout, stderr := realjob.Run(t, ring(t, "a", "unset UCX_RC_VERBS_RX_QUEUE_LEN UCX_UD_VERBS_RX_QUEUE_LEN; "+lockLittle, "--btl", "self,ucx"), 1)
	assert.Empty(t, stdout)
	assert.Regexp(t, `open transport ucx: .* too little locked memory .* ulimit -l is 2048 KiB`, stderr)
}

func TestVerbsAreChosenBetweenTheHostsThatTheyConnect(t *testing.T) {
	testenv.Verbs(t)
	testenv.NewVerbsLink(t)
	// Host c is on another RDMA network than a and b. UCX has no RDMA device on d, and could reach all by its own TCP.
	t.Setenv("UCX_IB_ROCE_LOCAL_SUBNET", "y")
	const devices = `case $GORUN_RANK in 2) d=rxe1:1,lo ;; 3) d=lo ;; *) d=rxe0:1,lo ;; esac; UCX_NET_DEVICES=$d exec`
	stdout, stderr := realjob.Run(t, ring(t, "a,b,c,d", devices), 0)
	assert.Equal(t, "ok ring\nall cases passed\n", stdout)
	assert.Equal(t, 2, strings.Count(stderr, "warning"), stderr)
	assert.Regexp(t, `on host [abc], .* the RDMA network does not reach some other host's`, stderr)
	assert.Regexp(t, `on host d, .* UCX can use none of the RDMA devices`, stderr)
	assert.Regexp(t, ` ucx +send`, stderr)
	assert.Regexp(t, ` tcp +send`, stderr)
}

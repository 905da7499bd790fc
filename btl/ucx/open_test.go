//go:build ucx && cgo && linux

package ucx

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// UCX leaves RC for DC when a job outgrows RC's MAX_NUM_EPS. Here shared memory has such a limit, and TCP has none.
func TestJobSizeSteersUCX(t *testing.T) {
	const sizeVariable = "TEST_JOB_SIZE"
	if ranks, err := strconv.Atoi(os.Getenv(sizeVariable)); err == nil {
		t.Setenv("UCX_TLS", "posix,tcp")
		p := &pair{t, newRank(t, 0, ranks), newRank(t, 1, ranks)}
		p.say(p.a, p.b, "hello")
		return
	}
	for _, c := range []struct{ ranks, numEps, want string }{
		{"0", "auto", "posix"},
		{"100", "auto", "posix"},
		{"101", "auto", "tcp"},
		{"128000", "100", "posix"},
		{"2", "101", "tcp"},
	} {
		// UCX reads its log level as it is loaded. Its default log is a buffered stdout, which Go does not flush.
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), sizeVariable+"="+c.ranks, "UCX_NUM_EPS="+c.numEps,
			"UCX_LOG_LEVEL=info", "UCX_LOG_FILE=stderr", "UCX_POSIX_MAX_NUM_EPS=100", "UCX_TCP_MAX_NUM_EPS=inf")
		log, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", log)
		lane := regexp.MustCompile(`\bam\((\w+)/`).FindSubmatch(log)
		require.NotNil(t, lane, "%s", log)
		require.Equal(t, c.want, string(lane[1]), "%+v", c)
	}
}

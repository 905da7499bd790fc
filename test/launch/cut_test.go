//go:build linux

package launch_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

var (
	links = filepath.Join(bin, "links")

	// The kernel retransmits after 3 s and after 6.2 s, so the default cut ends with the next packet beyond the timeout.
	cutTimeout = flag.Duration("link-timeout", 5*time.Second, "GORUN_LINK_TIMEOUT for the cut that jobs must survive")
	cutLength  = flag.Duration("cut", 4*time.Second, "the length of that cut")
)

func init() { programs = append(programs, "test/launch/testdata/links") }

// A cutJob spans a link that is about to be cut.
type cutJob struct {
	*job
	name string
	// idle says that it talks only after the cut, and full that rank 0 is stopped with its sockets full.
	idle, full bool
}

// A cutCluster has a job for each kind of connection, from host a to a host whose packets will
// be dropped, and to one whose interface will be set down.
type cutCluster struct {
	*netns.Cluster
	t    *testing.T
	jobs []cutJob
}

func startCutCluster(t *testing.T, timeout time.Duration) *cutCluster {
	c := &cutCluster{Cluster: netns.Start(t, "a", "dropped", "down"), t: t}
	ssh := strings.Join(c.SSH(t), " ")
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte("a secret for tests, of at least 32 bytes\n"), 0o600))
	on := func(h *netns.Host, words ...string) *job {
		return command(t, append(h.Enter(), words...)...).with("GORUN_LINK_TIMEOUT="+timeout.String(), "GORUN_DPU_SECRET_FILE="+secret).start()
	}
	for _, far := range c.Hosts[1:] {
		service := on(far, filepath.Join(bin, "godpu"), "--listen", far.Addr.String()+":0")
		service.sees(&service.stderr, "version=", 1)
		godpu := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(service.stderr.String())[1]
		// gorun reaches these hosts through pipes, which the cut leaves whole.
		piped := []string{"--rsh", c.Rsh, "-H", "a," + far.Name, "--dpu", "off"}
		for name, args := range map[string][]string{
			"busy":                append(piped, links, "-warm"),
			"busy, old kernel":    append(piped, links, "-warm", "-old-kernel"),
			"busy, TLS":           append(piped, "--tls", links, "-warm"),
			"idle":                append(piped, links, "-warm"),
			"full":                append(piped, links, "-warm", "-messages", "1500"),
			"full, old kernel":    append(piped, links, "-warm", "-messages", "1500", "-old-kernel"),
			"not connected, TLS":  append(piped, "--tls", links),
			"godpu":               {"-n", "2", "--dpu", godpu, links, "-warm", "-append"},
			"an agent behind ssh": {"--rsh", ssh, "-x", "TMPDIR", "-H", far.Name + ":2", "--dpu", "off", links},
		} {
			j := on(c.Hosts[0], slices.Concat([]string{gorun}, args)...)
			j.sees(&j.stdout, "ready", 2)
			c.jobs = append(c.jobs, cutJob{j, far.Name + ", " + name, name == "idle", strings.HasPrefix(name, "full")})
		}
	}
	return c
}

// cut cuts both links, and has the jobs talk into the cut.
func (c *cutCluster) cut() {
	for _, j := range c.jobs {
		if j.full {
			require.NoError(c.t, syscall.Kill(j.pid(0), syscall.SIGSTOP))
			j.signal(syscall.SIGUSR1)
		}
	}
	for _, far := range c.Hosts[1:] {
		require.True(c.t, within(patience, func() bool {
			sockets, _ := far.Command("ss", "-Htno").Output()
			return strings.Count(string(sockets), "persist") == 2
		}), "the buffers do not fill")
	}
	require.NoError(c.t, c.Cut(c.Hosts[1]))
	require.NoError(c.t, c.Hosts[2].Run("ip", "link", "set", netns.Interface, "down"))
	for _, j := range c.jobs {
		if !j.idle && !j.full {
			j.signal(syscall.SIGUSR1)
		}
	}
}

func TestACutShorterThanTheTimeoutIsSurvived(t *testing.T) {
	t.Parallel()
	c := startCutCluster(t, *cutTimeout)
	c.cut()
	time.Sleep(*cutLength)
	require.NoError(t, c.Mend(c.Hosts[1]))
	require.NoError(t, c.Hosts[2].Run("ip", "link", "set", netns.Interface, "up"))
	for _, j := range c.jobs {
		// A job that has ended says why below.
		if j.idle {
			_ = j.Process.Signal(syscall.SIGUSR1)
		} else if j.full {
			_ = syscall.Kill(j.pid(0), syscall.SIGCONT)
		}
	}
	for _, j := range c.jobs {
		assert.Zero(t, j.status(), "%s: %s", j.name, &j.stderr)
		assert.Equal(t, 2, strings.Count(j.stdout.String(), "ok"), j.name)
	}
}

func TestACutThatLastsIsNoticed(t *testing.T) {
	t.Parallel()
	c := startCutCluster(t, 2*time.Second)
	c.cut()
	for _, j := range c.jobs {
		if j.idle {
			continue // its ranks wait for the cue, not for each other
		}
		assert.Equal(t, 1, j.status(), "%s: %s", j.name, &j.stderr)
		assert.Regexp(t, "has not answered for 2s|no TCP connection|no answer for 4s", j.stderr.String(), j.name)
	}
}

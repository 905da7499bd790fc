//go:build linux

package launch_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// checkLibrary runs the message and window suite and wordcount, both of which dir holds.
func checkLibrary(t *testing.T, start starter, dir string) {
	t.Helper()
	start(filepath.Join(dir, "suite")).passesSuite()

	var text strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&text, "w%d the\n", i%700)
	}
	input := write(t, filepath.Join(t.TempDir(), "input"), text.String())
	assert.Contains(t, start(filepath.Join(dir, "wordcount"), input).ends(0).stdout.lines(), "words=60000 distinct=701")
}

func (j *job) passesSuite() *job {
	j.t.Helper()
	assert.Contains(j.t, j.ends(0).stdout.lines(), "all cases passed")
	return j
}

// under returns a starter that gives gorun some flags.
func under(t *testing.T, flags ...string) starter {
	return func(words ...string) *job { return launch(t, slices.Concat(flags, words)...) }
}

func TestSuiteOnOneHost(t *testing.T) {
	for _, c := range []struct {
		ranks    int
		btl, dpu string
	}{
		{1, "", "local"}, {2, "", "off"}, {4, "", "local"}, {8, "", "local"},
		{3, "self,tcp", "local"}, {4, "self,tcp", "off"},
		{1, "", "auto"}, {4, "", "auto"}, {3, "self,tcp", "auto"},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			flags := []string{"-n", strconv.Itoa(c.ranks), "--dpu", c.dpu}
			if c.btl != "" {
				flags = append(flags, "--btl", c.btl)
			}
			under(t, flags...)(suite).passesSuite()
		})
	}
}

func TestSuiteUnderAutoWithAWorker(t *testing.T) {
	launch(t, "-n", "3", suite).with(twoThreads).passesSuite()
}

func TestSuiteWithoutALauncher(t *testing.T) { command(t, suite).passesSuite() }

func TestOneSidedOperationsOverTCPAreEmulated(t *testing.T) {
	stats := launch(t, "-n", "2", "--btl", "self,tcp", "--dpu=local", "--stats", suite, "busy-target").passesSuite().stderr.String()
	for _, op := range []string{"put", "get", "atomic"} {
		assert.Regexp(t, `tcp +`+op+` +emulated +[1-9]`, stats)
	}
	assert.Regexp(t, `(?s)worker on .* tcp +append +1 +8\n.* tcp +scatter +1 +8\n`, stats)
	assert.NotContains(t, stats, " sm ")
}

func TestSuiteOnHostsWithoutRoot(t *testing.T) {
	checkLibrary(t, under(t, "-H", "a:3,b,c", "--rsh", netns.Loopback(t), "-x", "GORUN_TCP_IF=127.0.0.0/8"), bin)
}

func TestSuiteOnThreeHosts(t *testing.T) {
	start := under(t, "--dpu=local", "-H", "a:3,b,c", "--rsh", netns.Start(t, "a", "b", "c").Rsh)
	checkLibrary(t, start, bin)
	stats := start("--stats", suite, "mixed-atomics").passesSuite().stderr.String()
	assert.Regexp(t, `sm +atomic +native`, stats, "shared memory and TCP serve one window")
	assert.Regexp(t, `tcp +atomic +emulated`, stats)
}

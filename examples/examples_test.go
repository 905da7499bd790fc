// Package examples_test runs the examples under gorun.
package examples_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

func TestMain(m *testing.M) {
	realjob.Main(m, "examples/hello", "examples/ring", "examples/gups", "examples/bfs", "examples/stencil", "examples/survivor", "examples/kmer", "examples/cg")
}

func job(t *testing.T, ranks int, name string, args ...string) *exec.Cmd {
	t.Helper()
	return realjob.Gorun(t, append([]string{"-n", strconv.Itoa(ranks), realjob.Path(t, name)}, args...)...)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, stderr := realjob.Run(t, cmd, 0)
	assert.NotRegexp(t, " never (received|waited for)", stderr)
	return stdout
}

// alone runs an example without gorun, as a world of one.
func alone(t *testing.T, name string, args ...string) string {
	t.Helper()
	return output(t, exec.Command(realjob.Path(t, name), args...))
}

func gzipped(t *testing.T, text string) io.Reader {
	t.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	require.NoError(t, errors.Join(err, w.Close()))
	return &b
}

func TestHello(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	want := []string{"the ranks add up to 6"}
	for rank := range 4 {
		want = append(want, fmt.Sprintf("hello from rank %d of 4 on %s", rank, host))
	}
	assert.ElementsMatch(t, want, strings.Split(strings.TrimSpace(output(t, job(t, 4, "hello"))), "\n"))
}

func TestRing(t *testing.T) {
	for _, n := range []int{1, 2, 5} {
		assert.Equal(t, fmt.Sprintf("hops=%d sum=%d\n", 7*n, 7*n*(n-1)/2), output(t, job(t, n, "ring", "-laps", "7")))
	}
}

func TestGups(t *testing.T) {
	want, _, _ := strings.Cut(alone(t, "gups", "-log", "14"), "\n")
	assert.Regexp(t, `^words=16384 updates=65536 checksum=\w+ errors=0$`, want)
	for _, dpu := range []string{"auto", "local"} {
		assert.Contains(t, output(t, realjob.Gorun(t, "-n", "3", "--dpu", dpu, realjob.Path(t, "gups"), "-log", "14")), want, dpu)
	}
}

func TestBFS(t *testing.T) {
	assert.Equal(t, alone(t, "bfs", "-scale", "10"), output(t, job(t, 3, "bfs", "-scale", "10")))

	piped := job(t, 3, "bfs", "-root", "2", "-directed", "-")
	piped.Stdin = gzipped(t, "1 2\n2 3\n2 4\n4 5\n")
	assert.Equal(t, "vertices=5 edges=4 root=2 reached=4 depth=2\nlevel 0: 1\nlevel 1: 2\nlevel 2: 1\n", output(t, piped))

	path := filepath.Join(t.TempDir(), "edges")
	require.NoError(t, os.WriteFile(path, []byte("# edges\n1 2\n3\n"), 0o644))
	_, stderr := realjob.Run(t, job(t, 3, "bfs", path), 1)
	assert.Contains(t, stderr, path+": line 3: ")
}

func TestKmer(t *testing.T) {
	for _, dpu := range []string{"auto", "local", "off"} {
		cmd := realjob.Gorun(t, "-n", "3", "--dpu", dpu, realjob.Path(t, "kmer"), "-k", "3", "-canonical", "-top", "2", "-distinct", "9", "-check", "-")
		cmd.Stdin = gzipped(t, "@one\r\nAAAANttt\r\n+\r\n@IIIIIII\r\n>two\nGAT\nC")
		assert.Equal(t, "k=3 kmers=5 distinct=2 unique=0\nAAA 3\nATC 2\n", output(t, cmd), dpu)
	}

	path := filepath.Join(t.TempDir(), "reads")
	require.NoError(t, os.WriteFile(path, []byte("@one\nACGT\n+\nIII\n"), 0o644))
	for want, args := range map[string][]string{
		path + ": line 4: ":           {path},
		"missing: no such file":       {path, "missing"},
		"-k 33 is not from 1 to 32":   {"-k", "33", path},
		"-distinct 100000000000000: ": {"-distinct", "100000000000000", path},
	} {
		stdout, stderr := realjob.Run(t, job(t, 3, "kmer", args...), 1)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, want)
	}
}

// randomBases is an endless sequence.
type randomBases struct{}

func (randomBases) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = "ACGT"[rand.IntN(4)]
	}
	return len(p), nil
}

func TestKmerStopsReadingOnceItsTableIsFull(t *testing.T) {
	cmd := job(t, 3, "kmer", "-distinct", "100000", "-")
	cmd.Stdin = io.MultiReader(strings.NewReader(">endless\n"), randomBases{})
	stdout, stderr := realjob.Run(t, cmd, 1)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "the table is full: the input has more than 100000 distinct k-mers, so raise -distinct")
}

func TestStencil(t *testing.T) {
	serial, parallel := filepath.Join(t.TempDir(), "1.png"), filepath.Join(t.TempDir(), "6.png")
	alone(t, "stencil", "-size", "50", "-steps", "40", "-o", serial)
	output(t, job(t, 6, "stencil", "-size", "50", "-steps", "40", "-o", parallel))
	want, err := os.ReadFile(serial)
	require.NoError(t, err)
	got, err := os.ReadFile(parallel)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestCG(t *testing.T) {
	want, _, _ := strings.Cut(alone(t, "cg", "-size", "20", "-iterations", "30"), "seconds=")
	assert.Regexp(t, `^size=20 iterations=30 residual=\S+e-0\d $`, want)
	assert.Contains(t, output(t, job(t, 6, "cg", "-size", "20", "-iterations", "30")), want)
	_, stderr := realjob.Run(t, job(t, 2, "cg", "-size", "0"), 1)
	assert.Contains(t, stderr, "usage: cg")
}

func TestSurvivor(t *testing.T) {
	const primes, killed = "9592 primes below 100000", 128 + 9
	assert.Equal(t, primes+", finished by 3 of 3 ranks\n", output(t, job(t, 3, "survivor", "-below", "100000", "-lose", "-1")))
	for _, btl := range []string{"self,sm,tcp", "self,tcp"} {
		for _, victim := range []string{"0", "3"} {
			cmd := realjob.Gorun(t, "--keep-going", "--btl", btl, "-n", "5", realjob.Path(t, "survivor"), "-below", "100000", "-lose", victim)
			stdout, stderr := realjob.Run(t, cmd, killed)
			assert.Equal(t, primes+", finished by 4 of 5 ranks\n", stdout, stderr)
		}
	}
}

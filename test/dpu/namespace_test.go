//go:build linux

package dpu_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// apart returns a host, and a DPU that has only a network in common with it.
func apart(t *testing.T) (c *netns.Cluster, host, dpu *netns.Host) {
	c = netns.Start(t, "a", "a-dpu")
	return c, c.Hosts[0], c.Hosts[1]
}

func TestAWorkerInAnotherNamespaceOverTCP(t *testing.T) {
	t.Parallel()
	_, host, dpu := apart(t)
	s := serve(t, dpu.Enter(), godpu, dpu.Addr.String())
	start(t, host.Enter(), gorun, "-n", "3", "--dpu", s.address, suite).passes()
	start(t, append(host.Enter(), env("GORUN_DPU="+s.address)...), suite, "appends").passes()
}

func TestAWorkerInAnotherNamespaceOverUCX(t *testing.T) {
	t.Parallel()
	_, host, dpu := apart(t)
	if testing.Short() {
		t.Skip("builds with cgo")
	}
	testenv.Library(t, "ucx", "libucx-dev")
	dir := t.TempDir()
	require.NoError(t, realjob.Variant{Tags: "ucx", Env: []string{"CGO_ENABLED=1"}}.Build(dir, "cmd/godpu", "test/suite"))
	// The namespaces share a kernel, through which UCX must not take a short cut.
	overTheNetwork := env("UCX_TLS=tcp", "UCX_NET_DEVICES="+netns.Interface)
	s := serve(t, append(dpu.Enter(), overTheNetwork...), filepath.Join(dir, "godpu"), dpu.Addr.String())
	words := []string{gorun, "-n", "2", "--btl", "self,ucx", "--dpu", s.address, "--stats", filepath.Join(dir, "suite")}
	job := start(t, append(host.Enter(), overTheNetwork...), words...).passes()
	assert.Regexp(t, `executed by the worker on .*\n(.*\n)* +ucx +append`, job.String())
	s.says("job freed", 1)
}

func TestAnArmWorker(t *testing.T) {
	t.Parallel()
	_, host, dpu := apart(t)
	if testing.Short() {
		t.Skip("cross-compiles")
	}
	before := append(dpu.Enter(), testenv.Arm64(t)...)
	dir := t.TempDir()
	require.NoError(t, realjob.Variant{Env: []string{"GOARCH=arm64", "CGO_ENABLED=0"}}.Build(dir, "cmd/godpu"))
	s := serve(t, before, filepath.Join(dir, "godpu"), dpu.Addr.String())
	s.says("linux/arm64", 1)
	start(t, host.Enter(), gorun, "-n", "2", "--dpu", s.address, suite).passes()
}

func TestEachHostHasItsOwnDPU(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b", "a-dpu", "b-dpu")
	var services []*process
	for _, dpu := range c.Hosts[2:] {
		services = append(services, serve(t, dpu.Enter(), godpu, "", "--listen", ":7000").process)
	}
	flags := []string{"--rsh", c.Rsh, "-H", "a:2,b", "--dpu", "%h-dpu:7000"}
	runSuite(t, c.Hosts[0].Enter(), flags...).passes()
	start(t, c.Hosts[0].Enter(), slices.Concat([]string{gorun}, flags, []string{overlap, "-mib", "4"})...).ends(0).says("arrived", 3)

	hostfile := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(hostfile, []byte("a slots=1 dpu=local\nb slots=1 dpu=a-dpu:7000\n"), 0o600))
	runSuite(t, c.Hosts[0].Enter(), "--rsh", c.Rsh, "--hostfile", hostfile).passes()
	services[0].says("job freed", 3)
	assert.Equal(t, 2, strings.Count(services[1].says("job freed", 2).String(), "job started"))
}

func TestACutLinkEndsTheJobOnBothSides(t *testing.T) {
	t.Parallel()
	c, host, dpu := apart(t)
	const timeout = "GORUN_LINK_TIMEOUT=1s"
	s := serve(t, append(dpu.Enter(), env(timeout)...), godpu, dpu.Addr.String())
	jobs := []*process{
		start(t, append(host.Enter(), env(timeout)...), gorun, "-n", "2", "--dpu", s.address, appender).says("ready", 2),
		start(t, append(host.Enter(), env(timeout, "GORUN_DPU="+s.address)...), appender, "wait").says("ready", 1),
	}
	require.NoError(t, c.Cut(dpu))
	deadline := time.Now().Add(5 * time.Second)
	for _, job := range jobs {
		job.saysWithin(time.Until(deadline), fmt.Sprint("the DPU worker at ", s.address), 1)
	}
	for _, job := range jobs {
		job.ends(1)
	}
	s.says("job freed", 2)
}

func TestAServiceOnLoopbackKeepsTheJobThere(t *testing.T) {
	t.Parallel()
	_, host, _ := apart(t)
	s := serve(t, host.Enter(), godpu, "127.0.0.1")
	start(t, host.Enter(), gorun, "-n", "2", "--dpu", s.address, appender).says("ready", 2)
	listeners := strings.Split(strings.TrimSpace(start(t, host.Enter(), "ss", "-Hltn").ends(0).String()), "\n")
	assert.Len(t, listeners, 5, "the service, its worker's two threads and two ranks")
	for _, line := range listeners {
		assert.Contains(t, line, " 127.0.0.1:")
	}
}

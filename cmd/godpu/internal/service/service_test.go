package service

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/godpu/internal/keeper"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

func TestMain(m *testing.M) {
	keeper.StandIn()
	offload.StandIn(offload.AsPlainWorker)
	m.Run()
}

const testSecret = "a secret for tests, of at least 32 bytes"

func secretFile(t *testing.T, secret string) settings.Values {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(secret+"\n"), 0o600))
	return settings.Values{settings.DPUSecretFile: path}
}

// serve runs a service on loopback until the test ends, or stop is called.
func serve(t *testing.T, changes ...func(*Limits)) (s *Service, stop func()) {
	limits := Limits{AllowPrograms: true, MaxJobs: 3, Memory: 1 << 30, OSThreads: 1000, Start: time.Minute}
	for _, change := range changes {
		change(&limits)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	own := secretFile(t, testSecret)
	own[settings.DPUThreads], own[settings.Cache] = "2", t.TempDir()
	s, err := Listen(ctx, "127.0.0.1:0", own, limits, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { s.Serve(ctx) })
	stop = func() {
		cancel(errors.New("the test is over"))
		running.Wait()
	}
	t.Cleanup(stop)
	return s, stop
}

func testSpec() offload.Spec {
	return offload.Spec{Secret: [32]byte([]byte("the job's secret has 32 bytes..!")), Ranks: 2, LocalSize: 2, ServiceSecret: []byte(testSecret)}
}

func hasJobs(t *testing.T, s *Service, n int) {
	t.Helper()
	require.Eventually(t, func() bool { return len(s.Status().Jobs) == n }, 30*time.Second, time.Millisecond)
}

func TestJobsComeAndGo(t *testing.T) {
	s, stop := serve(t)
	var sessions []*offload.Session
	for range 3 {
		session, err := offload.Dial(t.Context(), s.Address(), testSpec())
		require.NoError(t, err)
		sessions = append(sessions, session)
	}
	assert.NotEqual(t, sessions[0].Roster(), sessions[1].Roster())
	_, err := offload.Dial(t.Context(), s.Address(), testSpec())
	assert.ErrorContains(t, err, "as many jobs as its --max-jobs allows, which is 3")
	jobs := s.Status().Jobs
	require.Len(t, jobs, 3)
	assert.Equal(t, []int{3, 2}, []int{jobs[2].Number, jobs[2].Ranks})
	require.Len(t, jobs[2].Threads, 2)
	assert.Equal(t, []int{1}, jobs[2].Threads[1].Ranks)
	assert.NotEqual(t, sessions[0].Roster().For(0), sessions[0].Roster().For(1))

	_, err = sessions[0].Close()
	assert.NoError(t, err)
	assert.NoError(t, sessions[0].Lost())
	hasJobs(t, s, 2)

	stop()
	assert.Empty(t, s.Status().Jobs)
	assert.EqualError(t, sessions[2].Lost(), "the test is over")
	_, err = sessions[2].Close()
	assert.Error(t, err)
}

func TestOnlyTheSecretsHoldersAreServed(t *testing.T) {
	s, _ := serve(t)
	spec := testSpec()
	spec.ServiceSecret = []byte("another secret, also of 32 bytes or more")
	_, err := offload.Dial(t.Context(), s.Address(), spec)
	assert.ErrorContains(t, err, "godpu at "+s.Address()+": the other side has another secret")

	// The service checks for itself, even if its caller does not.
	config, err := offload.ServiceTLS(secretFile(t, string(spec.ServiceSecret)))
	require.NoError(t, err)
	config.VerifyConnection = nil
	conn, err := tls.Dial("tcp", s.Address(), config)
	require.NoError(t, err)
	_, err = offload.OpenSession(conn, spec)
	assert.Error(t, err)
	assert.Empty(t, s.Status().Jobs)
}

func TestSilentAndConfusedCallersDelayNobody(t *testing.T) {
	s, _ := serve(t)
	var callers []net.Conn
	for range sock.MaxCallers + 1 {
		conn, err := net.Dial("tcp", s.Address())
		require.NoError(t, err)
		defer conn.Close()
		callers = append(callers, conn)
	}
	_, err := callers[1].Write([]byte("GET / HTTP/1.0\r\n\r\n"))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	session, err := offload.Dial(ctx, s.Address(), testSpec())
	require.NoError(t, err)
	_, err = session.Close()
	assert.NoError(t, err)
}

func TestNoSecretCrossesTheWireInClear(t *testing.T) {
	s, _ := serve(t)
	relay, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer relay.Close()
	var up, down bytes.Buffer
	var copying sync.WaitGroup
	copying.Go(func() {
		caller, err := relay.Accept()
		service, dialErr := net.Dial("tcp", s.Address())
		if !assert.NoError(t, err) || !assert.NoError(t, dialErr) {
			return
		}
		copying.Go(func() { _, _ = io.Copy(io.MultiWriter(caller, &down), service) })
		_, _ = io.Copy(io.MultiWriter(service, &up), caller)
		caller.Close()
		service.Close()
	})
	spec := testSpec()
	session, err := offload.Dial(t.Context(), relay.Addr().String(), spec)
	require.NoError(t, err)
	_, err = session.Close()
	require.NoError(t, err)
	copying.Wait()

	asJSON, err := json.Marshal(spec.Secret)
	require.NoError(t, err)
	seen := up.String() + down.String()
	require.NotEmpty(t, seen)
	for _, secret := range []string{testSecret, base64.StdEncoding.EncodeToString([]byte(testSecret)), string(spec.Secret[:]), string(asJSON), "Ranks"} {
		assert.False(t, strings.Contains(seen, secret), secret)
	}
}

func TestAJobCannotConfigureTheService(t *testing.T) {
	job := testSpec()
	job.InProcess, job.Settings = true, settings.Values{
		settings.TCPInterfaces: "eth9", settings.TCPPorts: "22", settings.Spin: "1h", settings.Buffer: "1000G", settings.TLS: "1",
		settings.DPUThreads: "2", settings.DPUBuffer: "1000G", settings.DPUMemory: "1000G",
	}
	job.DefaultThreads, job.RankCPUs = 2, [][]int{{0}, {1}}
	spec, err := offload.Confine(job, settings.Values{settings.TCPPorts: "20000-20010", settings.BTL: "^tcp"})
	require.NoError(t, err)
	assert.Equal(t, offload.Spec{
		Secret: job.Secret, Ranks: 2, LocalSize: 2, Remote: true,
		Settings: settings.Values{settings.TCPPorts: "20000-20010", settings.BTL: "^tcp", settings.TLS: "1"},
	}, spec)
	for asked, want := range map[string]string{"": "2G", "auto": "2G", "3G": "2G", "1G": "1G"} {
		job.Settings[settings.DPUMemory] = asked
		spec, err = offload.Confine(job, settings.Values{settings.DPUMemory: "2G"})
		require.NoError(t, err)
		assert.Equal(t, want, spec.Settings[settings.DPUMemory], asked)
	}
	_, err = offload.Confine(testSpec(), settings.Values{settings.TLS: "1"})
	assert.ErrorContains(t, err, "only jobs with GORUN_TLS=1")

	s, _ := serve(t)
	for _, change := range []func(*offload.Spec){
		func(s *offload.Spec) { s.Ranks = 0 }, func(s *offload.Spec) { s.Ranks = 1 << 31 }, func(s *offload.Spec) { s.Index = -1 },
		func(s *offload.Spec) { s.LocalSize = 0 }, func(s *offload.Spec) { s.LocalSize = 3 }, func(s *offload.Spec) { s.Ranks, s.LocalSize = 1<<22, 1<<22 },
	} {
		spec := testSpec()
		change(&spec)
		_, err = offload.Dial(t.Context(), s.Address(), spec)
		assert.ErrorContains(t, err, "no job has")
	}
	job.Settings = settings.Values{settings.BTL: "self,sm"}
	_, err = offload.Dial(t.Context(), s.Address(), job)
	assert.ErrorIs(t, err, offload.ErrNoTransport)
}

package offload

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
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

	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

const testSecret = "a secret for tests, of at least 32 bytes"

func secretFile(t *testing.T, secret string) settings.Values {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(secret+"\n"), 0o600))
	return settings.Values{settings.DPUSecretFile: path}
}

// serve runs a service on loopback until the test ends, or stop is called.
func serve(t *testing.T) (s *Service, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	own := secretFile(t, testSecret)
	own[settings.DPUThreads] = "2"
	s, err := Listen(ctx, "127.0.0.1:0", own, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { s.Serve(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return s, stop
}

func testSpec() Spec {
	return Spec{Secret: [32]byte([]byte("the job's secret has 32 bytes..!")), Ranks: 2, LocalSize: 2, ServiceSecret: []byte(testSecret)}
}

func hasJobs(t *testing.T, s *Service, n int) {
	t.Helper()
	require.Eventually(t, func() bool { return len(s.Jobs()) == n }, 30*time.Second, time.Millisecond)
}

func TestJobsComeAndGo(t *testing.T) {
	s, stop := serve(t)
	var sessions []*Session
	for range 3 {
		session, err := Dial(t.Context(), s.Address(), testSpec())
		require.NoError(t, err)
		sessions = append(sessions, session)
	}
	assert.NotEqual(t, sessions[0].Roster(), sessions[1].Roster())
	jobs, err := ServiceStatus(t.Context(), s.Address(), secretFile(t, testSecret))
	require.NoError(t, err)
	require.Len(t, jobs, 3)
	assert.Equal(t, []int{3, 2}, []int{jobs[2].Number, jobs[2].Ranks})
	require.Len(t, jobs[2].Shards, 2)
	assert.Equal(t, []int{1}, jobs[2].Shards[1].Ranks)
	assert.NotEqual(t, sessions[0].Roster().For(0), sessions[0].Roster().For(1))

	_, err = sessions[0].Close()
	assert.NoError(t, err)
	assert.NoError(t, sessions[0].Lost())
	hasJobs(t, s, 2)
	sessions[1].conn.Close() // as when a launcher dies
	hasJobs(t, s, 1)

	stop()
	assert.Empty(t, s.Jobs())
	assert.Error(t, sessions[2].Lost())
	_, err = sessions[2].Close()
	assert.Error(t, err)
}

func TestAWorkerHangsUpIfAnyShardFails(t *testing.T) {
	s, _ := serve(t)
	session, err := Dial(t.Context(), s.Address(), testSpec())
	require.NoError(t, err)
	proc := s.proc(1)
	proc.Engine.Lock()
	proc.Fail(proc.Self, io.ErrNoProgress)
	proc.Engine.Unlock()
	assert.EqualError(t, session.Lost(), "it has stopped")
	hasJobs(t, s, 0)
	_, err = session.Close()
	assert.Error(t, err)
}

// proc returns the second shard of a job's worker.
func (s *Service) proc(job int) *bml.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs[job].worker.shards[1].Process
}

func TestOnlyTheSecretsHoldersAreServed(t *testing.T) {
	s, _ := serve(t)
	spec := testSpec()
	spec.ServiceSecret = []byte("another secret, also of 32 bytes or more")
	_, err := Dial(t.Context(), s.Address(), spec)
	assert.ErrorContains(t, err, "godpu at "+s.Address()+": the other side has another secret")

	// The service checks for itself, even if its caller does not.
	config, err := tlsConfig(spec.ServiceSecret)
	require.NoError(t, err)
	config.VerifyConnection = nil
	conn, err := tls.Dial("tcp", s.Address(), config)
	require.NoError(t, err)
	_, err = OpenSession(conn, spec)
	assert.Error(t, err)
	assert.Empty(t, s.Jobs())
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
	session, err := Dial(ctx, s.Address(), testSpec())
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
	session, err := Dial(t.Context(), relay.Addr().String(), spec)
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

func TestDialGivesUpWithItsContext(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = Dial(ctx, silent.Addr().String(), testSpec())
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAJobCannotConfigureTheService(t *testing.T) {
	job := testSpec()
	job.InProcess, job.Settings = true, settings.Values{
		settings.TCPInterfaces: "eth9", settings.TCPPorts: "22", settings.Spin: "1h", settings.Buffer: "1000G", settings.TLS: "1",
		settings.DPUThreads: "2", settings.DPUBuffer: "1000G",
	}
	job.DefaultThreads, job.RankCPUs = 2, [][]int{{0}, {1}}
	spec, err := confine(job, settings.Values{settings.TCPPorts: "20000-20010", settings.BTL: "^tcp"})
	require.NoError(t, err)
	assert.Equal(t, Spec{
		Secret: job.Secret, Ranks: 2, LocalSize: 2, Remote: true,
		Settings: settings.Values{settings.TCPPorts: "20000-20010", settings.BTL: "^tcp", settings.TLS: "1"},
	}, spec)
	_, err = confine(testSpec(), settings.Values{settings.TLS: "1"})
	assert.ErrorContains(t, err, "only jobs with GORUN_TLS=1")

	s, _ := serve(t)
	for _, change := range []func(*Spec){
		func(s *Spec) { s.Ranks = 0 }, func(s *Spec) { s.Ranks = 1 << 31 }, func(s *Spec) { s.Index = -1 },
		func(s *Spec) { s.LocalSize = 0 }, func(s *Spec) { s.LocalSize = 3 }, func(s *Spec) { s.Ranks, s.LocalSize = maxRanks, maxRanks },
	} {
		spec := testSpec()
		change(&spec)
		_, err = Dial(t.Context(), s.Address(), spec)
		assert.ErrorContains(t, err, "no job has")
	}
	job.Settings = settings.Values{settings.BTL: "self,sm"}
	_, err = Dial(t.Context(), s.Address(), job)
	assert.ErrorIs(t, err, ErrNoTransport)
}

func TestARemoteWorkerIsAHostOfItsOwn(t *testing.T) {
	s, _ := serve(t)
	session, err := Dial(t.Context(), s.Address(), testSpec())
	require.NoError(t, err)
	proc := s.proc(1)
	assert.Equal(t, s.Address(), proc.Host)
	assert.False(t, proc.MultiHost, "so it listens on loopback")
	for _, transport := range proc.Transports() {
		assert.NotEqual(t, "sm", transport.Name)
	}
	_, err = session.Close()
	assert.NoError(t, err)
}

func TestAddresses(t *testing.T) {
	assert.Equal(t, "proc3-dpu:7000", AddressFor("%h-dpu:7000", "proc3"))
	for address, want := range map[string]bool{
		"": false, "auto": false, "off": false, "local": false, "127.0.0.2:1": false, "[::1]:1": false, "localhost:1": false, "%h-dpu:1": true, "10.0.0.1:1": true,
	} {
		assert.Equal(t, want, OffHost(address), address)
	}
	for _, address := range []string{"lcoal", ":7000", "dpu:"} {
		_, err := SecretFor(address, nil)
		assert.ErrorContains(t, err, "want auto, local, off or the HOST:PORT")
	}
}

func TestBadSecretFiles(t *testing.T) {
	_, err := readSecret(secretFile(t, "short"))
	assert.ErrorContains(t, err, "must hold 32 to 4096 bytes")
	values := secretFile(t, testSecret)
	require.NoError(t, os.Chmod(values[settings.DPUSecretFile], 0o644))
	_, err = readSecret(values)
	assert.ErrorContains(t, err, "open to all users")
	_, err = readSecret(settings.Values{settings.DPUSecretFile: filepath.Join(t.TempDir(), "missing")})
	assert.ErrorContains(t, err, "to make one")
}

func TestSpawnNeedsGodpu(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Spawn(t.Context(), testSpec())
	assert.ErrorContains(t, err, "a local DPU worker needs godpu")
}

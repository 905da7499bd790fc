package service

import (
	"context"
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/internal/cache"
	"github.com/gorun-hpc/mpi/internal/offload"
)

// request starts a job, up to where the service waits for an offer.
func request(t *testing.T, s *Service) (*tls.Conn, *offload.Channel) {
	config, err := offload.ServiceTLS(secretFile(t, testSecret))
	require.NoError(t, err)
	conn, err := tls.Dial("tcp", s.Address(), config)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	c := offload.NewChannel(conn)
	_, err = c.Ask(offload.Request{Spec: testSpec()})
	require.NoError(t, err)
	return conn, c
}

// offer offers a program as a launcher with a bug might, and returns the service's last word.
func offer(t *testing.T, s *Service, o offload.Offer, content string) string {
	conn, c := request(t, s)
	defer conn.Close()
	require.NoError(t, c.Send(o))
	var r offload.Reply
	require.NoError(t, c.Receive(&r))
	if r.Lacking {
		require.NoError(t, c.SendLine([]byte(content)))
		require.NoError(t, c.Receive(&r))
	}
	return r.Err
}

func TestTheServiceChecksWhatItIsOffered(t *testing.T) {
	s, _ := serve(t)
	sum, err := cache.Sum(strings.NewReader("text"))
	require.NoError(t, err)
	text := offload.Offer{Sum: sum, Size: 4}
	assert.Contains(t, offer(t, s, offload.Offer{Sum: "../x", Size: 4}, ""), "a program has a SHA-256")
	assert.Contains(t, offer(t, s, offload.Offer{Sum: sum, Size: offload.MaxProgram + 1}, ""), "at most 536870912 bytes")
	assert.Contains(t, offer(t, s, text, "test"), "changed while it was being copied")
	assert.Contains(t, offer(t, s, text, "text"), "could not be started: exec format error")

	closed, _ := serve(t, func(l *Limits) { l.AllowPrograms = false })
	assert.Contains(t, offer(t, closed, text, "text"), "without --allow-programs")
}

func TestALauncherThatGoesWhileItSendsAbandonsItsJob(t *testing.T) {
	s, _ := serve(t)
	conn, c := request(t, s)
	require.NoError(t, c.Send(offload.Offer{Sum: strings.Repeat("a", 64), Size: 100}))
	require.NoError(t, c.Receive(new(offload.Reply)))
	require.NoError(t, c.SendLine([]byte("half")))
	require.NoError(t, conn.Close())
	hasJobs(t, s, 0)
	assert.Equal(t, map[outcome]int{abandoned: 1}, s.Status().totals.jobs)
}

func TestAProgramThatWasCutShortIsFetchedAgain(t *testing.T) {
	s, _ := serve(t)
	sum, err := cache.Sum(strings.NewReader("text"))
	require.NoError(t, err)
	entry, err := s.programs.cache.Entry(sum)
	require.NoError(t, err)
	path := filepath.Join(entry, "program")
	require.NoError(t, os.WriteFile(path, nil, 0o700))
	offer(t, s, offload.Offer{Sum: sum, Size: 4}, "text")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "text", string(content))
}

func TestLosingTheServiceEndsTheWaitForTheProgram(t *testing.T) {
	s, stop := serve(t)
	spec := testSpec()
	spec.Program = func(ctx context.Context) (*offload.Program, error) {
		assert.Equal(t, Starting, s.Status().Jobs[0].State)
		stop()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	_, err := offload.Dial(t.Context(), s.Address(), spec)
	assert.EqualError(t, err, "godpu at "+s.Address()+": the test is over")
}

func TestTheCacheKeepsTheProgramsOfRunningJobs(t *testing.T) {
	p, err := openPrograms(t.TempDir())
	require.NoError(t, err)
	sum := strings.Repeat("a", 64)
	entry, err := p.cache.Entry(sum)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(entry, "program"), []byte("text"), 0o600))
	first, second := p.hold(sum), p.hold(sum)
	first()
	require.NoError(t, os.Chtimes(entry, time.Time{}, time.Now().AddDate(0, 0, -4)))
	_, err = p.cache.Entry(strings.Repeat("b", 64))
	require.NoError(t, err)
	p.trim(0)
	assert.DirExists(t, entry)
	second()
	p.trim(0)
	assert.NoDirExists(t, entry)
}

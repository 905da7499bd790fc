package offload

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// served returns a worker with two shards as a service would start it, and a session with that.
func served(t *testing.T) (*Standalone, *Session) {
	job := testSpec()
	job.Host = "card:7000"
	spec, err := Confine(job, settings.Values{settings.DPUThreads: "2"})
	require.NoError(t, err)
	w, err := StartStandalone(spec)
	require.NoError(t, err)
	ours, theirs := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		c := NewChannel(theirs)
		if _, err := c.ReadRequest(); assert.NoError(t, err) {
			_ = c.serveJob(w) // the session shows how that has ended
		}
	}()
	t.Cleanup(func() {
		ours.Close()
		<-done
		assert.NoError(t, w.Close())
	})
	session, err := OpenSession(ours, spec)
	require.NoError(t, err)
	return w, session
}

func TestAWorkerHangsUpIfAnyShardFails(t *testing.T) {
	w, session := served(t)
	proc := w.shards[1].Process
	proc.Engine.Lock()
	proc.Fail(proc.Self, io.ErrNoProgress)
	proc.Engine.Unlock()
	assert.EqualError(t, session.Lost(), "it has stopped")
	_, err := session.Close()
	assert.Error(t, err)
}

func TestARemoteWorkerIsAHostOfItsOwn(t *testing.T) {
	w, _ := served(t)
	proc := w.shards[1].Process
	assert.Equal(t, "card:7000", proc.Host)
	assert.False(t, proc.MultiHost, "so it listens on loopback")
	for _, transport := range proc.Transports() {
		assert.NotEqual(t, "sm", transport.Name)
	}
}

func TestASessionGoesOnWhileAShardIsLocked(t *testing.T) {
	w, session := served(t)
	shard := w.shards[1]
	shard.Process.Engine.Lock()
	defer shard.Process.Engine.Unlock()
	shard.Activity.Begin(time.March, 0, 1)
	require.Eventually(t, func() bool { return w.Describe() != nil }, time.Minute, time.Millisecond)

	answer := make(chan []string, 1)
	session.Describe(func(lines []string) { answer <- lines })
	lines := <-answer
	require.Len(t, lines, 1)
	assert.Contains(t, lines[0], "March has not returned")
	assert.Nil(t, stateOf(w).Counts)
	_, err := session.Close()
	assert.NoError(t, err)
}

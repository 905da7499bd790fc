package offload

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// The kernel of a stopped process still answers, so only the process itself can show that it runs. A service sends
// heartbeats until the job's worker does, relays the worker's, and sends its own again while it frees the job.
// Launchers send none: one that is stopped keeps its job.

const (
	heartbeat       = "\n"
	beatsPerTimeout = 10
	minHeartbeat    = time.Second / beatsPerTimeout
)

// Beat sends a heartbeat in each period in which alive is true, until ctx ends. With a period of 0 it sends none.
func (c *Channel) Beat(ctx context.Context, period time.Duration, alive func() bool) {
	if period == 0 {
		return
	}
	ticker := time.NewTicker(max(period, minHeartbeat))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if alive() && c.SendLine([]byte(heartbeat)) != nil {
				return
			}
		}
	}
}

// A monitored connection closes itself once nothing has arrived for a timeout.
type monitored struct {
	*sock.Watched
	heard atomic.Bool
	// open ends with the connection. If silence has ended that, it is the cause.
	open context.Context
	end  context.CancelCauseFunc
}

func monitor(conn *sock.Watched, timeout time.Duration) *monitored {
	m := &monitored{Watched: conn}
	m.open, m.end = context.WithCancelCause(context.Background())
	go m.watch(timeout)
	return m
}

// watch counts ticks and not time, so that the time for which this process is stopped counts as one tick.
func (m *monitored) watch(timeout time.Duration) {
	ticker := time.NewTicker(timeout / beatsPerTimeout)
	defer ticker.Stop()
	for silent := 0; silent < beatsPerTimeout; silent++ {
		select {
		case <-m.open.Done():
			return
		case <-ticker.C:
		}
		// A cut is left to the connection's own watch, since heartbeats may be retransmitted long after it is mended.
		if m.heard.Swap(false) || m.Unreachable() {
			silent = 0
		}
	}
	m.end(fmt.Errorf("godpu has not answered for %v (%s): it or the job's process there may be stopped", timeout, settings.LinkTimeout))
	m.Watched.Close()
}

func (m *monitored) Read(b []byte) (int, error) {
	n, err := m.Watched.Read(b)
	m.heard.Store(true)
	return n, m.explain(err)
}

func (m *monitored) Write(b []byte) (int, error) {
	n, err := m.Watched.Write(b)
	return n, m.explain(err)
}

func (m *monitored) explain(err error) error {
	if err != nil && m.open.Err() != nil {
		return context.Cause(m.open)
	}
	return err
}

func (m *monitored) Close() error {
	m.end(net.ErrClosed)
	return m.Watched.Close()
}

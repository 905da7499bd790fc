package sock

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"syscall"
	"time"
)

// A Backoff spaces the attempts to connect. Its zero value is ready for use.
type Backoff struct{ pause time.Duration }

// Wait reports false if ctx has ended. The pauses are random, so that callers who failed together do not return together.
func (b *Backoff) Wait(ctx context.Context) bool {
	b.pause = min(max(2*b.pause, time.Millisecond), 250*time.Millisecond)
	select {
	case <-time.After(b.pause/2 + rand.N(b.pause/2)):
		return true
	case <-ctx.Done():
		return false
	}
}

// Dropped reports whether err may mean that a Lobby dropped a call that began at the given time.
// A listener that hangs up sooner than a lobby would has refused the call, and would do so again.
func Dropped(err error, began time.Time) bool { return hungUp(err) && time.Since(began) >= minStay }

func hungUp(err error) bool {
	return isAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// CallUnix connects to a local socket and has greet prove the caller. It calls again for as long as
// the backlog is full or a lobby drops it. greet keeps the connection if it succeeds.
func CallUnix(ctx context.Context, address string, greet func(*net.UnixConn) error) error {
	for backoff := new(Backoff); ; {
		began := time.Now()
		conn, err := new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Net: "unix", Name: address})
		if err == nil {
			err = greet(conn)
			if err == nil {
				return nil
			}
			conn.Close()
		}
		if !errors.Is(err, syscall.EAGAIN) && !Dropped(err, began) {
			return err
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

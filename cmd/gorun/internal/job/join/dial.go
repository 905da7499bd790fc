package join

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

const (
	// headStart is how long each address is tried before the next one is too.
	headStart = 100 * time.Millisecond
	// The pause between two calls of an address doubles from firstPause to maxPause. Each call may ask a name server.
	firstPause, maxPause = 10 * time.Millisecond, 2 * time.Second
)

// A DialError says why each address has failed last.
type DialError struct {
	addresses []string
	causes    []error
}

func (e *DialError) Error() string {
	var parts []string
	for i, cause := range e.causes {
		text := cause.Error()
		if !strings.Contains(text, e.addresses[i]) {
			text = e.addresses[i] + ": " + text
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

func (e *DialError) Unwrap() []error { return e.causes }

// Dial calls a listener that may be at any of the addresses, each a HOST:PORT, and greets it once. It keeps calling
// while names do not resolve, connections are refused or something else answers. It fails with a DialError when ctx
// ends, or when every address has shown another secret.
func (ch Channel) Dial(ctx context.Context, addresses []string, g Greeting) (*Conn, error) {
	config, err := ch.tlsConfig()
	if err != nil {
		return nil, err
	}
	if len(addresses) == 0 {
		return nil, errors.New("there is no address to call")
	}
	g.Platform = program.Here
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &call{config: config, timeout: ch.Timeout, greeting: g}
	causes := make([]error, len(addresses))
	var attempts sync.WaitGroup
	for i, address := range addresses {
		attempts.Go(func() {
			if causes[i] = c.persist(ctx, address, time.Duration(i)*headStart); causes[i] == nil {
				cancel()
			}
		})
	}
	attempts.Wait()
	if c.conn == nil {
		return nil, &DialError{addresses, causes}
	}
	return c.conn, nil
}

// A call is shared by the attempts at all addresses.
type call struct {
	config   *tls.Config
	timeout  time.Duration
	greeting Greeting

	// mu is held while an attempt greets, so that a listener with several addresses gets one greeting.
	mu   sync.Mutex
	conn *Conn
}

var errNoAnswer = errors.New("no answer")

// persist calls one address, after a delay, until that succeeds or cannot.
func (c *call) persist(ctx context.Context, address string, delay time.Duration) error {
	cause := errNoAnswer
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return cause
		}
		err := c.try(ctx, address)
		if err == nil || errors.Is(err, ErrOtherSecret) {
			return err
		}
		if !over(ctx) {
			cause = err
		}
		// Hosts that failed together should not return together.
		delay = pause/2 + rand.N(pause/2)
	}
}

// over is true also just before ctx ends, when a socket has already noticed its deadline.
func over(ctx context.Context) bool {
	deadline, set := ctx.Deadline()
	return ctx.Err() != nil || set && time.Until(deadline) <= 0
}

func (c *call) try(ctx context.Context, address string) error {
	var conn *Conn
	err := sock.Dialer{Timeout: c.timeout, Impatient: true}.Call(ctx, address, func(socket *sock.Watched) error {
		conn = &Conn{Conn: tls.Client(socket, c.config), Greeting: c.greeting, timeout: c.timeout}
		_ = conn.SetDeadline(time.Now().Add(c.timeout)) // if the socket is closed, the handshake says so
		return conn.Handshake()
	})
	if errors.Is(err, os.ErrDeadlineExceeded) && conn != nil || errors.As(err, new(tls.RecordHeaderError)) {
		return errors.New("what listens there does not answer as gorun does")
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		conn.Close()
		return nil
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	err = cmp.Or(conn.greet(), conn.SetDeadline(time.Time{}))
	if !keep() || err != nil {
		conn.Close()
		return cmp.Or(err, ctx.Err())
	}
	c.conn = conn
	return nil
}

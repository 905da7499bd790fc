package sock

import (
	"context"
	"errors"
	"net"
	"strconv"
	"syscall"
	"time"
)

// A Dialer makes TCP connections to listeners that have a Lobby.
type Dialer struct {
	// Timeout is how long the listener's host may be out of reach. While its kernel answers there is no limit.
	Timeout time.Duration
	// Control is net.Dialer's.
	Control func(network, address string, c syscall.RawConn) error
	// EchoPort, unless 0, is a port of that host that refuses connections. A kernel ignores calls to a
	// listener whose queue is full, so only a refusal from another port tells that from a cut link.
	EchoPort uint16
	// Impatient gives a host that is out of reach one attempt, and not the whole Timeout.
	Impatient bool
}

// Call connects to an address and has greet prove the caller. It calls again if the
// host is out of reach or a lobby drops it. greet keeps the connection if it succeeds.
func (d Dialer) Call(ctx context.Context, address string, greet func(*Watched) error) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	// failing is when the first of the latest attempts without an answer ended.
	var failing time.Time
	for backoff := new(Backoff); ; {
		began := time.Now()
		err := d.try(ctx, host, port, greet)
		silent := errors.Is(err, ErrSilent)
		switch {
		case err == nil:
			return nil
		case Dropped(err, began), (silent || timedOut(err)) && d.echoes(ctx, host):
			failing = time.Time{}
		case silent || d.Impatient || !outOfReach(err):
			return err
		case failing.IsZero():
			failing = time.Now()
		case began.Sub(failing) >= d.Timeout:
			return err
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

func (d Dialer) try(ctx context.Context, host, port string, greet func(*Watched) error) error {
	conn, err := d.connect(ctx, host, port)
	if err != nil {
		return err
	}
	watched, err := Watching(conn, d.Timeout)
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { watched.Close() })
	err = greet(watched)
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		watched.Close()
	}
	return err
}

// connect gives each of a host's addresses a short time, because the kernel would double the pauses of a longer attempt.
func (d Dialer) connect(ctx context.Context, host, port string) (*net.TCPConn, error) {
	ips, failure := net.DefaultResolver.LookupIPAddr(ctx, host)
	dialer := net.Dialer{Timeout: max(d.Timeout/15, time.Second), Control: d.Control}
	for _, ip := range ips {
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(ip.String(), port))
		if err == nil {
			return conn.(*net.TCPConn), nil
		}
		if failure == nil || !outOfReach(err) {
			failure = err
		}
	}
	return nil, failure
}

// echoes reports whether a host's kernel answers.
func (d Dialer) echoes(ctx context.Context, host string) bool {
	if d.EchoPort == 0 {
		return false
	}
	conn, err := d.connect(ctx, host, strconv.Itoa(int(d.EchoPort)))
	if err == nil {
		conn.Close()
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}

func timedOut(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// outOfReach reports whether a cut link, or one that is down, can cause err.
// A reset is among them because some hosts answer so when a listener's queue is full.
func outOfReach(err error) bool {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		return dnsErr.Temporary()
	}
	return timedOut(err) || isAny(err, syscall.ECONNRESET,
		syscall.EHOSTUNREACH, syscall.EHOSTDOWN, syscall.ENETUNREACH, syscall.ENETDOWN, syscall.EADDRNOTAVAIL)
}

package dpujob

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sock"
)

const (
	// dialTimeout bounds all of Dial.
	dialTimeout = 30 * time.Second
	// launcherPatience is short, so that a job learns within five seconds that its DPU has lost power.
	launcherPatience = 4 * time.Second
)

// IsAddress reports whether a value of the DPU setting stands for a godpu service.
func IsAddress(placement string) bool {
	return placement != "" && placement != settings.DPULocal && placement != settings.DPUOff
}

// AddressFor returns the address that a pattern gives for a host, whose name replaces each %h.
func AddressFor(pattern, host string) string { return strings.ReplaceAll(pattern, "%h", host) }

// OffHost reports whether a placement may put the worker on another machine, so that ranks have to listen beyond loopback.
func OffHost(placement string) bool {
	host, _, _ := net.SplitHostPort(placement)
	ip, _ := netip.ParseAddr(host)
	return host != "" && !ip.IsLoopback() && !strings.EqualFold(host, "localhost")
}

// SecretFor checks a service's address, and reads the secret with which to call it.
func SecretFor(address string, values settings.Values) ([]byte, error) {
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
		return nil, fmt.Errorf("DPU worker %q: want local, off or the HOST:PORT of a godpu", address)
	}
	return readSecret(values)
}

// Dial has the godpu at an address serve a job.
func Dial(ctx context.Context, address string, spec Spec) (*Session, error) {
	spec.Host, spec.MultiHost = address, spec.MultiHost || OffHost(address)
	var session *Session
	err := call(ctx, address, spec.ServiceSecret, spec.Settings, func(conn net.Conn) (err error) {
		session, err = Open(conn, spec)
		return err
	})
	if err != nil {
		return nil, err
	}
	return session, nil
}

// Status asks the godpu at an address what it is doing.
func Status(ctx context.Context, address string, values settings.Values) (jobs []JobStatus, err error) {
	err = call(ctx, address, nil, values, func(conn net.Conn) error {
		defer conn.Close()
		reply, err := newChannel(conn).ask(request{Status: true})
		jobs = reply.Jobs
		return err
	})
	return jobs, err
}

// call connects to a service, and hands the connection to talk, which gets only so long.
func call(ctx context.Context, address string, secret []byte, values settings.Values, talk func(net.Conn) error) (err error) {
	if secret == nil {
		if secret, err = SecretFor(address, values); err != nil {
			return err
		}
	}
	config, err := tlsConfig(secret)
	if err != nil {
		return err
	}
	patience, err := values.Duration(settings.LinkTimeout, launcherPatience)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, fmt.Errorf("no answer within %v", dialTimeout))
	defer cancel()
	dialer := tls.Dialer{NetDialer: &net.Dialer{KeepAliveConfig: keepAlive(patience), Control: limitSilence(patience)}, Config: config}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil {
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		if err = talk(conn); !stop() {
			err = ctx.Err()
		}
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("godpu at %s: %w", address, err)
	}
	return nil
}

// keepAlive has the kernel end an idle connection whose other end has been out of
// reach for about so long. Unlike a heartbeat, it spares a process that is merely stopped.
func keepAlive(patience time.Duration) net.KeepAliveConfig {
	probe := max(patience/8, time.Second).Truncate(time.Second)
	return net.KeepAliveConfig{Enable: true, Idle: probe, Interval: probe, Count: max(int(patience/probe)-1, 1)}
}

// limitSilence does the same for a connection with data in flight, which is not probed. Accepted sockets inherit it.
func limitSilence(patience time.Duration) func(_, _ string, c syscall.RawConn) error {
	return func(_, _ string, c syscall.RawConn) (err error) {
		controlErr := c.Control(func(fd uintptr) { err = sock.FD(fd).LimitSilence(patience) })
		return cmp.Or(controlErr, err)
	}
}

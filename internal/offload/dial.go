package offload

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// statusTimeout bounds ServiceStatus. Dial has no such bound, so that a job waits for a service that has been
// suspended.
const statusTimeout = 30 * time.Second

// IsService reports whether a value of the DPU setting stands for a godpu service.
func IsService(placement string) bool {
	return !slices.Contains([]string{"", settings.DPUAuto, settings.DPULocal, settings.DPUOff}, placement)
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
		return nil, fmt.Errorf("DPU worker %q: want auto, local, off or the HOST:PORT of a godpu", address)
	}
	return readSecret(values)
}

// Dial has the godpu at an address serve a job.
func Dial(ctx context.Context, address string, spec Spec) (*Session, error) {
	spec.Host, spec.MultiHost = address, spec.MultiHost || OffHost(address)
	var session *Session
	err := call(ctx, address, spec.ServiceSecret, spec.Settings, func(conn net.Conn) (err error) {
		session, err = OpenSession(conn, spec)
		return err
	})
	if err != nil {
		return nil, err
	}
	return session, nil
}

// ServiceStatus asks the godpu at an address what it is doing.
func ServiceStatus(ctx context.Context, address string, values settings.Values) (jobs []JobStatus, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no answer within %v", statusTimeout))
	defer cancel()
	err = call(ctx, address, nil, values, func(conn net.Conn) error {
		defer conn.Close()
		reply, err := newChannel(conn).ask(request{Status: true})
		jobs = reply.Jobs
		return err
	})
	return jobs, err
}

// A ServiceInfo says what a godpu is, and what it allows.
type ServiceInfo struct {
	Version string
	// Platform is GOOS/GOARCH.
	Platform      string
	AllowPrograms bool
}

// Check connects to the godpu at an address, proves that it knows the secret, and returns what the service says of itself.
func Check(ctx context.Context, address string, values settings.Values) (info ServiceInfo, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no answer within %v", statusTimeout))
	defer cancel()
	err = call(ctx, address, nil, values, func(conn net.Conn) error {
		defer conn.Close()
		reply, err := newChannel(conn).ask(request{Status: true})
		info = reply.Service
		return err
	})
	return info, err
}

// call connects to a service and hands the connection to talk. It tries again if the service drops the connection
// before this side has proved that it knows the secret.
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
	timeout, err := values.Duration(settings.LinkTimeout, settings.DefaultLinkTimeout)
	if err != nil {
		return err
	}
	err = sock.Dialer{Timeout: timeout}.Call(ctx, address, func(conn *sock.Watched) error {
		secured := tls.Client(conn, config)
		if err := secured.Handshake(); err != nil {
			return err
		}
		return talk(secured)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("godpu at %s: %w", address, err)
	}
	return nil
}

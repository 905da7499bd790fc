package offload

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// refusedPatience is how long Dial calls an address at which nothing listens, as while a service restarts.
const refusedPatience = 3 * time.Second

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
	if err := settings.CheckPlacement(address); err != nil {
		return nil, fmt.Errorf("DPU worker %q: %w", address, err)
	}
	return readSecret(values)
}

// Dial has the godpu at an address serve a job.
func Dial(ctx context.Context, address string, spec Spec) (*Session, error) {
	spec.Name = cmp.Or(spec.Name, filepath.Base(os.Args[0]))
	spec.Host, spec.MultiHost = address, spec.MultiHost || OffHost(address)
	secret := spec.ServiceSecret
	c, r, err := call(ctx, address, secret, spec.Settings, Request{Spec: spec})
	var backoff sock.Backoff
	for began := time.Now(); errors.Is(err, syscall.ECONNREFUSED) && time.Since(began) < refusedPatience && backoff.Wait(ctx); {
		c, r, err = call(ctx, address, secret, spec.Settings, Request{Spec: spec})
	}
	if err != nil {
		return nil, err
	}
	interrupt := context.AfterFunc(ctx, func() { c.conn.Close() })
	roster, err := c.offerProgram(ctx, spec, r.Service)
	var session *Session
	if err == nil {
		session, err = newSession(c, spec, roster)
	}
	if !interrupt() || err != nil {
		c.conn.Close()
		return nil, failureAt(ctx, address, err)
	}
	return session, nil
}

// Check connects to the godpu at an address, proves that it knows the secret, and returns what the service says of itself.
func Check(ctx context.Context, address string, values settings.Values) (ServiceInfo, error) {
	r, err := inquire(ctx, address, values, ForCheck)
	return r.Service, err
}

// ServiceStatus asks the godpu at an address what it is doing.
func ServiceStatus(ctx context.Context, address string, values settings.Values) (json.RawMessage, error) {
	r, err := inquire(ctx, address, values, ForStatus)
	return r.Status, err
}

func inquire(ctx context.Context, address string, values settings.Values, purpose Purpose) (Reply, error) {
	c, r, err := call(ctx, address, nil, values, Request{Purpose: purpose})
	if err == nil {
		c.conn.Close()
	}
	return r, err
}

// call connects to a service and makes a request. It tries again if the service drops the connection before this side
// has proved that it knows the secret.
func call(ctx context.Context, address string, secret []byte, values settings.Values, req Request) (c *Channel, r Reply, err error) {
	if secret == nil {
		if secret, err = SecretFor(address, values); err != nil {
			return nil, r, err
		}
	}
	config, err := tlsConfig(secret)
	if err != nil {
		return nil, r, err
	}
	timeout, err := values.Duration(settings.LinkTimeout, settings.DefaultLinkTimeout)
	if err != nil {
		return nil, r, err
	}
	timeout = max(timeout, beatsPerTimeout*minHeartbeat)
	req.Heartbeat = timeout / beatsPerTimeout
	var conn *monitored
	err = sock.Dialer{Timeout: timeout}.Call(ctx, address, func(watched *sock.Watched) error {
		conn = monitor(watched, timeout)
		secured := tls.Client(conn, config)
		c = NewChannel(secured)
		err := secured.Handshake()
		if err == nil {
			r, err = c.Ask(req)
		}
		if err != nil {
			conn.Close()
		}
		return err
	})
	if err != nil {
		if conn != nil {
			conn.Close()
		}
		return nil, r, failureAt(ctx, address, err)
	}
	return c, r, nil
}

func failureAt(ctx context.Context, address string, err error) error {
	return fmt.Errorf("godpu at %s: %w", address, cmp.Or(context.Cause(ctx), err))
}

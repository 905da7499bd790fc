// Package service is godpu's service, which starts a process for each job whose launcher knows its secret.
package service

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

const (
	// acceptPause spaces the attempts to accept while descriptors are short.
	acceptPause = 100 * time.Millisecond
	// lastWord is how long a caller that does not read can hold up its last message.
	lastWord = 2 * time.Second
)

// A Service runs jobs. Its executable must call keeper.StandIn, and offload.StandIn for a plain worker.
type Service struct {
	listener net.Listener
	config   *tls.Config
	// timeout is how long a launcher may be out of reach before its job is freed.
	timeout time.Duration
	own     settings.Values
	limits  Limits
	// resident caps the bytes of each job's resident windows.
	resident   int
	executable string
	// programs is nil unless they are allowed.
	programs *programs
	log      *slog.Logger
	jobs     *table
}

// Listen opens a service at an address. own holds its settings, among them the secret's file.
func Listen(ctx context.Context, address string, own settings.Values, limits Limits, log *slog.Logger) (_ *Service, err error) {
	s := &Service{own: maps.Clone(own), limits: limits, log: log}
	if s.config, err = offload.ServiceTLS(own); err != nil {
		return nil, err
	}
	if err := offload.CheckSettings(own); err != nil {
		return nil, err
	}
	if s.timeout, err = own.Duration(settings.LinkTimeout, settings.DefaultLinkTimeout); err != nil {
		return nil, err
	}
	machine := proc.Memory()
	if s.resident, err = s.limits.settle(own, machine); err != nil {
		return nil, err
	}
	if s.limits.Memory > machine/s.limits.MaxJobs {
		log.Warn("the jobs' limits add up to more memory than the machine has", "machine_bytes", machine)
	}
	s.own[settings.DPUMemory], s.jobs = strconv.Itoa(s.resident), newTable(s.limits.MaxJobs)
	if s.executable, err = os.Executable(); err != nil {
		return nil, err
	}
	if limits.AllowPrograms {
		if s.programs, err = openPrograms(own[settings.Cache]); err != nil {
			return nil, err
		}
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // Multipath TCP hides the connection state that sock.Watching reads
	if s.listener, err = config.Listen(ctx, "tcp", address); err != nil {
		return nil, err
	}
	// No job can make the service listen anywhere that its operator has not chosen.
	if ip := s.listener.Addr().(*net.TCPAddr).IP; !ip.IsUnspecified() && own[settings.TCPInterfaces] == "" {
		s.own[settings.TCPInterfaces] = ip.String()
		if ip.IsLoopback() {
			s.own[settings.TCPInterfaces] = "127.0.0.1,::1"
		}
	}
	return s, nil
}

// Address returns the address at which the service listens.
func (s *Service) Address() string { return s.listener.Addr().String() }

// Info returns what the service tells its callers about itself.
func (s *Service) Info() offload.ServiceInfo {
	return offload.ServiceInfo{
		Version: settings.Version("godpu"), Platform: runtime.GOOS + "/" + runtime.GOARCH, AllowPrograms: s.limits.AllowPrograms,
		Draining: s.jobs.isDraining(), MaxJobs: s.limits.MaxJobs, Memory: s.limits.Memory, ResidentMemory: s.resident,
	}
}

// Drain refuses new jobs from now on. The channel is closed once there are no others.
func (s *Service) Drain() <-chan struct{} { return s.jobs.drain() }

// Serve serves until ctx ends, whose cause it tells the launchers of the remaining jobs. It returns once those are freed.
func (s *Service) Serve(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	context.AfterFunc(ctx, func() { s.listener.Close() })
	lobby := sock.NewLobby()
	watch := func(conn net.Conn) (net.Conn, error) { return sock.Watching(conn.(*net.TCPConn), s.timeout) }
	for {
		conn, err := lobby.Accept(s.listener, watch)
		switch {
		case err == nil:
			running.Go(func() { s.answer(ctx, conn) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			s.log.Warn("cannot accept", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

func (s *Service) answer(ctx context.Context, conn *sock.Caller) {
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	handOver := context.AfterFunc(ctx, func() { interrupt(conn) })
	from := conn.RemoteAddr().String()
	secured := tls.Server(conn, s.config)
	err := secured.Handshake()
	if err == nil {
		err = conn.Admit()
	}
	if err != nil {
		s.log.Warn("caller refused", "from", from, "error", err)
		return
	}
	c := offload.NewChannel(secured)
	req, err := c.ReadRequest()
	// A failure to send a reply affects only the caller, who sees it too.
	switch {
	case err != nil:
	case req.Purpose == offload.ForCheck:
		_ = c.Send(offload.Reply{Service: s.Info()})
	case req.Purpose == offload.ForStatus:
		go c.Beat(ctx, req.Heartbeat, func() bool { return true })
		var status []byte
		if status, err = json.Marshal(s.Status()); err == nil {
			_ = c.Send(offload.Reply{Status: status})
		}
	case req.Purpose == offload.ForJob:
		handOver() // the job must learn why it ends before its reading fails
		err = s.runJob(ctx, &job{service: s, conn: conn, launcher: c, request: req})
	default:
		err = fmt.Errorf("unknown purpose %.32q", req.Purpose)
	}
	if err != nil {
		s.log.Warn("job refused", "from", from, "name", nameOf(req.Spec), "error", err)
		_ = c.Refuse(err)
	}
}

// interrupt ends the reading of a connection, and leaves time to write why.
func interrupt(conn net.Conn) {
	// These fail only if it is closed.
	_ = conn.SetReadDeadline(time.Now())
	_ = conn.SetWriteDeadline(time.Now().Add(lastWord))
}

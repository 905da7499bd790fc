package offload

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// acceptPause spaces the attempts to accept while descriptors are short.
const acceptPause = 100 * time.Millisecond

// A Service runs a worker for each job whose launcher knows its secret.
type Service struct {
	// OnThreads, if set before Serve, is told how many threads all jobs' workers have, whenever that changes.
	OnThreads func(total int)

	listener net.Listener
	config   *tls.Config
	// timeout is how long a launcher may be out of reach before its job is freed.
	timeout time.Duration
	own     settings.Values
	log     *slog.Logger

	mu      sync.Mutex
	jobs    map[int]*job
	lastJob int
	threads int
}

type job struct {
	JobStatus
	worker *Standalone
}

// A JobStatus describes one of a service's jobs.
type JobStatus struct {
	Number int
	// From is the launcher's address.
	From    string
	Ranks   int
	Started time.Time
	// Held counts what the worker holds, by name.
	Held map[string]int
	trace.Stats
}

// Listen opens a service at an address. own holds its settings, among them the secret's file.
func Listen(ctx context.Context, address string, own settings.Values, log *slog.Logger) (*Service, error) {
	secret, err := readSecret(own)
	if err != nil {
		return nil, err
	}
	if err := CheckSettings(own); err != nil {
		return nil, err
	}
	s := &Service{own: maps.Clone(own), log: log, jobs: map[int]*job{}}
	if s.config, err = tlsConfig(secret); err != nil {
		return nil, err
	}
	if s.timeout, err = own.Duration(settings.LinkTimeout, settings.DefaultLinkTimeout); err != nil {
		return nil, err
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

// Serve serves until ctx ends, and returns once it has freed every job.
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
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	from := conn.RemoteAddr().String()
	secured := tls.Server(conn, s.config)
	c := newChannel(secured)
	err := secured.Handshake()
	if err == nil {
		err = conn.Admit()
	}
	if err != nil {
		s.log.Warn("caller refused", "from", from, "error", err)
		return
	}
	req, err := c.readRequest()
	switch {
	case err != nil:
	case req.Status:
		_ = c.send(reply{Jobs: s.Jobs(), Service: ServiceInfo{Version: settings.Version("godpu"), Platform: runtime.GOOS + "/" + runtime.GOARCH}}) // a failure affects only the caller, who sees it too
	default:
		err = s.runJob(c, from, req.Spec)
	}
	if err != nil {
		s.log.Warn("job refused", "from", from, "error", err)
		_ = c.refuse(err)
	}
}

// runJob returns an error only if the job could not be started.
func (s *Service) runJob(c *channel, from string, spec Spec) (err error) {
	if spec, err = confine(spec, s.own); err != nil {
		return err
	}
	plan, err := spec.plan()
	if err != nil {
		return err
	}
	s.addThreads(len(plan))
	defer s.addThreads(-len(plan))
	w, err := startShards(spec, plan)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.lastJob++
	number := s.lastJob
	s.jobs[number] = &job{JobStatus{Number: number, From: from, Ranks: spec.Ranks, Started: time.Now()}, w}
	s.mu.Unlock()
	s.log.Info("job started", "job", number, "from", from, "ranks", spec.Ranks, "threads", len(plan))

	if err := errors.Join(c.serveJob(w), w.Close()); err != nil {
		s.log.Warn("job cut off", "job", number, "error", err)
	}
	s.mu.Lock()
	delete(s.jobs, number)
	idle := len(s.jobs) == 0
	s.mu.Unlock()
	s.log.Info("job freed", "job", number)
	if idle {
		debug.FreeOSMemory()
	}
	return nil
}

func (s *Service) addThreads(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.threads += n
	if s.OnThreads != nil {
		s.OnThreads(s.threads)
	}
}

// Jobs describes the jobs being served, oldest first.
func (s *Service) Jobs() []JobStatus {
	s.mu.Lock()
	jobs := slices.SortedFunc(maps.Values(s.jobs), func(a, b *job) int { return cmp.Compare(a.Number, b.Number) })
	s.mu.Unlock()
	list := make([]JobStatus, len(jobs))
	for i, j := range jobs {
		list[i] = j.JobStatus
		list[i].Held, list[i].Stats = j.worker.Held(), j.worker.Report()
	}
	return list
}

package compare

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// Any port is free, since the worker's host is new.
const workerPort = 7000

// A remoteWorker is a godpu on a network's third host. It serves all rounds.
type remoteWorker struct {
	cmd *exec.Cmd
	// flags makes gorun use it.
	flags []string
	// stop ends it and waits.
	stop func()
}

func (s *session) remoteWorker(ctx context.Context, net *network) (*remoteWorker, error) {
	if s.worker != nil {
		return s.worker, nil
	}
	path, err := s.build(ctx, godpu)
	if err != nil {
		return nil, err
	}
	secretFile := filepath.Join(s.dir, "secret")
	if err := os.WriteFile(secretFile, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		return nil, err
	}
	address := netip.AddrPortFrom(net.Hosts[2].Addr, workerPort).String()
	cmd, stop, err := s.startService(ctx, append(net.enter(2), path, "--listen", address, "--secret-file", secretFile))
	if err != nil {
		return nil, fmt.Errorf("start godpu: %w", err)
	}
	s.worker = &remoteWorker{cmd, []string{"--dpu", address, "-x", settings.DPUSecretFile + "=" + secretFile}, stop}
	return s.worker, nil
}

// startService starts godpu and waits until its log says that it listens.
func (s *session) startService(ctx context.Context, words []string) (cmd *exec.Cmd, stop func(), err error) {
	s.progress.trace("+ " + shellWords(words))
	life, cancel := context.WithCancel(ctx)
	cmd = command(life, words)
	listening, ended := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(listening) })
	var lastLine string
	cmd.Stderr = &lineWriter{handle: func(line string) {
		s.progress.trace(line)
		lastLine = line
		if strings.Contains(line, "msg=listening") {
			announce()
		}
	}}
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, nil, err
	}
	go func() {
		_ = cmd.Wait() // a job that loses its worker says so itself
		close(ended)
	}()
	stop = func() {
		cancel()
		<-ended
	}
	select {
	case <-listening:
		return cmd, stop, nil
	case <-ended:
	case <-time.After(s.Timeout):
	}
	stop()
	return nil, nil, fmt.Errorf("it does not listen: %s", lastLine)
}

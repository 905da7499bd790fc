package service

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/gorun-hpc/mpi/cmd/internal/cache"
	"github.com/gorun-hpc/mpi/internal/offload"
)

// cacheLimit caps the bytes of the programs that are kept, unless those of running jobs have more.
const cacheLimit = 1 << 30

const programFile = "program"

// programs keeps the executables that jobs have sent.
type programs struct {
	cache cache.Cache

	mu sync.Mutex
	// users counts the jobs of each sum.
	users map[string]int
}

func openPrograms(dir string) (*programs, error) {
	c, err := cache.Open(dir)
	if err == nil {
		c, err = c.Within("godpu")
	}
	return &programs{cache: c, users: map[string]int{}}, err
}

// hold keeps a program in the cache until release is called.
func (p *programs) hold(sum string) (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users[sum]++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.users[sum]--; p.users[sum] == 0 {
			delete(p.users, sum)
		}
	}
}

// get returns the path of an offered program, which it has the launcher send if need be. Launchers that offer a new one
// together all send it, so that none depends on another.
func (p *programs) get(offer offload.Offer, launcher *offload.Channel, log *slog.Logger) (string, error) {
	if !cache.IsSum(offer.Sum) || offer.Size < 1 || offer.Size > offload.MaxProgram {
		return "", fmt.Errorf("a program has a SHA-256 and at most %d bytes, not %.80q and %d", offload.MaxProgram, offer.Sum, offer.Size)
	}
	p.dropIfCut(offer)
	sent := false
	path, err := p.cache.Get(offer.Sum, programFile, func(w io.Writer) error {
		sent = true
		p.trim(cacheLimit - offer.Size)
		if err := launcher.Send(offload.Reply{Lacking: true}); err != nil {
			return launcherGone(err)
		}
		err := launcher.ReceiveBytes(w, offer.Size)
		if _, unwritable := errors.AsType[*fs.PathError](err); err != nil && !unwritable {
			return launcherGone(err)
		}
		return err
	})
	if err != nil {
		return "", fmt.Errorf("receive the program: %w", err)
	}
	if sent {
		log.Info("program received", "sha256", offer.Sum, "bytes", offer.Size)
	}
	return path, nil
}

// dropIfCut removes a copy that has not reached the disk in full, as when the machine lost power. It would otherwise
// fail every job that offers it.
func (p *programs) dropIfCut(offer offload.Offer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	dir, _ := p.cache.Entry(offer.Sum) // Get reports a failure
	path := filepath.Join(dir, programFile)
	if info, err := os.Stat(path); err == nil && info.Size() < offer.Size {
		_ = os.Remove(path) // if it stays, it fails to start
	}
}

func (p *programs) trim(limit int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cache.Trim(limit, func(sum string) bool { return p.users[sum] > 0 })
}

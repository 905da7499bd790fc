package boot

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A store is what other launchers offer: values by rank and key, and a barrier that publishes them.
type store interface {
	Put(ctx context.Context, key string, value []byte) error
	Fence(ctx context.Context) error
	Get(ctx context.Context, rank int, key string) ([]byte, error)
	Abort(code int, reason string)
	Close(finished bool) error
}

const (
	keySecret = "gompi-secret"
	keyHosts  = "gompi-hosts"
	keyLayout = "gompi-layout"
)

// A storeLauncher makes a Launcher of a store. Those launchers send no events, and may overlook a rank's end.
type storeLauncher struct {
	store                    store
	job                      Job
	joined, finished, closed atomic.Bool
	checks                   []livenessCheck
	stopChecks               func()

	// fetching is held during a fetch, and to set finishing.
	fetching  sync.Mutex
	finishing bool
}

// newStoreLauncher joins the job as the given rank. place waits for the other ranks, and says where this one is among
// them.
func newStoreLauncher(ctx context.Context, s store, rank int, checks []livenessCheck, place func() (Job, error)) (_ Launcher, err error) {
	l := &storeLauncher{store: s, checks: checks, stopChecks: startChecks(s, rank, checks)}
	l.job, err = place()
	if err == nil {
		l.job.MultiHost = l.job.LocalSize < l.job.Size
		err = l.shareSecret(ctx)
	}
	if err != nil {
		l.stopChecks()
		err = explain(ctx, checks, err)
		endJob(s, rank, err) // the others would wait in Init for ever
		return nil, err
	}
	return l, nil
}

// shareSecret gives all ranks a secret that rank 0 makes.
func (l *storeLauncher) shareSecret(ctx context.Context) error {
	secret := NewSecret()
	shared, err := broadcast(ctx, l.store, l.job.Rank, keySecret, secret[:])
	if err != nil {
		return err
	}
	if len(shared) != len(secret) {
		return fmt.Errorf("the job's secret has %d bytes, not %d", len(shared), len(secret))
	}
	copy(l.job.Secret[:], shared)
	return nil
}

// nodeName names this host. Its number in the job tells apart machines that have the same name.
func nodeName(node int) string {
	name, _ := os.Hostname()
	return fmt.Sprintf("%s#%d", name, node)
}

func (l *storeLauncher) Job() Job { return l.job }

func (l *storeLauncher) Exchange(ctx context.Context, entry directory.Entry) (*directory.Directory, error) {
	if l.joined.Swap(true) {
		return nil, errExchangedTwice
	}
	layout, err := l.publish(ctx, entry)
	l.stopChecks()
	if err != nil {
		return nil, explain(ctx, l.checks, err)
	}
	return &directory.Directory{Layout: layout, Fetch: l.fetch}, nil
}

// publish puts the addresses last, because PMIx sends all that has been put to every host in each fence.
func (l *storeLauncher) publish(ctx context.Context, entry directory.Entry) (directory.Layout, error) {
	layout, err := shareLayout(ctx, l.store, l.job, keyLayout, entry.Place)
	if err != nil {
		return nil, err
	}
	for key, value := range entry.Values(btl.PeerID(l.job.Rank), layout) {
		if err := l.store.Put(ctx, storeKey(key), value); err != nil {
			return nil, err
		}
	}
	return layout, l.store.Fence(ctx)
}

func storeKey(key directory.Key) string { return fmt.Sprintf("gompi-%x", uint32(key)) }

// fetch reads the copy that the last fence has left with the launcher's daemon on this host.
func (l *storeLauncher) fetch(key directory.Key) ([]byte, error) {
	l.fetching.Lock()
	defer l.fetching.Unlock()
	if l.finishing { // PMI-1 would not answer before the fence is over, and every rank has finished anyway
		return nil, btl.ErrClosed
	}
	return l.store.Get(context.Background(), key.Publisher(l.job.Size), storeKey(key))
}

func (l *storeLauncher) stopFetching() {
	l.fetching.Lock()
	defer l.fetching.Unlock()
	l.finishing = true
}

func (l *storeLauncher) Watch(Observer) {}

func (l *storeLauncher) Lost(int, error) {}

func (l *storeLauncher) Finish(ctx context.Context) error {
	if l.finished.Load() {
		return nil
	}
	l.stopFetching()
	err := l.store.Fence(ctx)
	l.finished.Store(err == nil)
	return err
}

// Abort leaves it to the caller to have printed the reason, which PMI-1 cannot carry.
func (l *storeLauncher) Abort(f Failure) {
	if !l.closed.Load() {
		abort(l.store, l.job.Rank, f.Status())
	}
}

func endJob(s store, rank int, cause error) {
	fmt.Fprintf(os.Stderr, "mpi: rank %d ends the job: %v\n", rank, cause)
	abort(s, rank, 1)
}

func abort(s store, rank, status int) {
	// Hydra drops whatever output it has not read when the abort arrives.
	for deadline := time.Now().Add(flushTimeout); outputUnread() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	s.Abort(status, fmt.Sprintf("rank %d failed", rank))
}

func (l *storeLauncher) Close(*trace.Stats) error {
	if l.closed.Swap(true) {
		return nil
	}
	l.stopChecks()
	l.stopFetching()
	return l.store.Close(l.finished.Load())
}

package boot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
)

// A space holds the keys of a job that is larger than any real launcher could start here.
type space struct {
	mu            sync.RWMutex
	put, fenced   map[string][]byte
	size, arrived int
	passed        chan struct{}
}

// A countingStore is one rank's store.
type countingStore struct {
	*space
	rank, gets, fences int
}

func (s *countingStore) Put(_ context.Context, key string, value []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	key = fmt.Sprint(s.rank, key)
	if s.fenced[key] != nil || len(value) == 0 {
		return errors.New("a launcher would refuse " + key)
	}
	s.put[key] = value
	return nil
}

func (s *countingStore) Fence(ctx context.Context) error {
	s.mu.Lock()
	passed := s.passed
	s.fences++
	if s.arrived++; s.arrived == s.size {
		maps.Copy(s.fenced, s.put)
		close(passed)
		s.arrived, s.passed = 0, make(chan struct{})
	}
	s.mu.Unlock()
	return await(ctx, passed)
}

func (s *countingStore) Get(_ context.Context, rank int, key string) ([]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.gets++
	if value := s.fenced[fmt.Sprint(rank, key)]; value != nil {
		return value, nil
	}
	return nil, fmt.Errorf("rank %d has not published %s", rank, key)
}

func (*countingStore) Abort(int, string) {}
func (*countingStore) Close(bool) error  { return nil }

func TestNoRankReadsAValueForEveryRank(t *testing.T) {
	const hosts = 7
	for size, levels := range map[int]int{1: 0, fanIn: 1, fanIn + 1: 2, 5*fanIn + 3: 2} {
		keys := &space{put: map[string][]byte{}, fenced: map[string][]byte{}, size: size, passed: make(chan struct{})}
		ranks, ctx := errgroup.WithContext(t.Context())
		for rank := range size {
			ranks.Go(func() error {
				s := &countingStore{space: keys, rank: rank}
				l, err := newStoreLauncher(ctx, s, rank, nil, func() (Job, error) { return placeByHostname(ctx, s, rank, size) })
				if err != nil {
					return err
				}
				assert.Equal(t, [2]int{rank, size}, [2]int{l.Job().LocalRank, l.Job().LocalSize})
				shard := btl.PeerID(2*size + rank)
				d, err := l.Exchange(ctx, directory.Entry{
					Place: directory.Place{Host: fmt.Sprint(rank % hosts)}, Address: fmt.Append(nil, rank),
					Workers: map[btl.PeerID][]byte{shard: []byte("shard")}, Shards: []btl.PeerID{shard},
				})
				if err != nil {
					return err
				}
				assert.LessOrEqual(t, s.gets, 2*levels*(fanIn-1)+3)
				assert.Equal(t, 2*levels+4, s.fences)
				checkDirectory(t, d, btl.PeerID(size-1-rank), hosts)

				err = l.Finish(ctx)
				_, late := d.Address(0)
				assert.ErrorIs(t, late, btl.ErrClosed)
				return err
			})
		}
		require.NoError(t, ranks.Wait())
	}
}

func checkDirectory(t *testing.T, d *directory.Directory, other, hosts btl.PeerID) {
	assert.Equal(t, other%hosts, d.Host(other))
	address, _ := d.Address(other)
	assert.Equal(t, fmt.Sprint(other), string(address))
	shard := btl.PeerID(2*d.Ranks()) + other%hosts
	shards, _ := d.Shards(other)
	assert.Equal(t, []btl.PeerID{shard}, shards)
	address, _ = d.Address(shard)
	assert.Equal(t, "shard", string(address))
}

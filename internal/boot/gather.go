package boot

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/bml/directory"
)

// Each value that a rank reads from a store costs a round trip, so none may read one for every rank.

// fanIn is the most ranks whose places one rank reads between two fences.
const fanIn = 64

// shareLayout returns the layout of all ranks' places, which rank 0 works out.
func shareLayout(ctx context.Context, s store, job Job, key string, place directory.Place) (directory.Layout, error) {
	places, err := gatherPlaces(ctx, s, job, key, place)
	if err != nil {
		return nil, err
	}
	var packed []byte
	if job.Rank == 0 {
		packed = directory.NewLayout(places).Pack()
	}
	if packed, err = broadcast(ctx, s, job.Rank, key, packed); err != nil {
		return nil, err
	}
	return directory.UnpackLayout(packed, job.Size)
}

// gatherPlaces returns all ranks' places on rank 0. They travel up a tree whose every subtree is a range of ranks.
func gatherPlaces(ctx context.Context, s store, job Job, key string, place directory.Place) ([]directory.Place, error) {
	key += "-places"
	places := []directory.Place{place}
	for stride := 1; stride < job.Size; stride *= fanIn {
		heads := job.Rank%(stride*fanIn) == 0
		if job.Rank%stride == 0 && !heads {
			if err := s.Put(ctx, key, packPlaces(places)); err != nil {
				return nil, err
			}
		}
		if err := s.Fence(ctx); err != nil {
			return nil, err
		}
		for child := job.Rank + stride; heads && child < min(job.Rank+stride*fanIn, job.Size); child += stride {
			theirs, err := getPlaces(ctx, s, child, key)
			if err != nil {
				return nil, fmt.Errorf("get %s of rank %d: %w", key, child, err)
			}
			places = append(places, theirs...)
		}
	}
	return places, nil
}

func packPlaces(places []directory.Place) []byte {
	text, _ := json.Marshal(places) // cannot fail for this type
	return directory.Compress(text)
}

func getPlaces(ctx context.Context, s store, rank int, key string) (places []directory.Place, err error) {
	packed, err := s.Get(ctx, rank, key)
	if err != nil {
		return nil, err
	}
	text, err := directory.Expand(packed)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &places)
	return places, err
}

// broadcast returns rank 0's value.
func broadcast(ctx context.Context, s store, rank int, key string, value []byte) ([]byte, error) {
	if rank == 0 {
		if err := s.Put(ctx, key, value); err != nil {
			return nil, err
		}
	}
	if err := s.Fence(ctx); err != nil {
		return nil, err
	}
	return s.Get(ctx, 0, key)
}

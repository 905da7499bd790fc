package pml_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sendsBy returns how many of a rank's sends took each protocol.
func sendsBy(world *mpi.Comm) map[string]int64 {
	rank := (*rank.Comm)(world).Owner()
	rank.Engine.Lock()
	defer rank.Engine.Unlock()
	counts := map[string]int64{}
	for _, row := range rank.Report().Issued {
		if row.Op == "send" {
			counts[row.How] += row.Ops
		}
	}
	return counts
}

func noise(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func eachProtocol(t *testing.T, f func(ctx context.Context, t *testing.T, world *mpi.Comm, protocol string) error) {
	for _, protocol := range []string{"get", "put", "pipeline"} {
		var configs []testjob.Config
		for _, c := range testjob.Transports() {
			c = c.With(protocol, mpitest.Setting(settings.Rendezvous, protocol))
			configs = append(configs, c, c.With("no single copy", mpitest.Setting(settings.NoSingleCopy, "1")))
		}
		testjob.Each(t, configs, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error { return f(ctx, t, world, protocol) })
	}
}

func TestEachRendezvousProtocol(t *testing.T) {
	// The largest takes two puts, so two ATPs.
	data := noise(1, 9<<20+1)
	cases := []struct{ sent, room int }{{100_000, 100_000}, {100_001, 200_000}, {200_000, 99_999}, {len(data), len(data)}}
	eachProtocol(t, func(ctx context.Context, t *testing.T, world *mpi.Comm, protocol string) error {
		for _, c := range cases {
			if world.Rank() == 0 {
				require.NoError(t, mpi.Send(ctx, world, data[:c.sent], 1, 0))
				continue
			}
			got, stored := make([]byte, c.room+1), min(c.sent, c.room)
			status, err := mpi.Recv(ctx, world, got[:c.room], 0, 0)
			if c.sent > c.room {
				require.ErrorIs(t, err, mpi.ErrTruncated)
			} else {
				require.NoError(t, err)
			}
			assert.Equal(t, stored, status.Count)
			assert.True(t, bytes.Equal(data[:stored], got[:stored]) && got[stored] == 0, "%+v", c)
		}
		if world.Rank() == 0 {
			assert.Equal(t, map[string]int64{protocol: int64(len(cases))}, sendsBy(world))
		}
		return nil
	})
}

// The sender goes on until it has counted both protocols.
func TestNeighboursTryGetAsWellAsThePipeline(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("single copy needs Linux")
	}
	mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		got := make([]byte, 40_000)
		for round := byte(0); ; round++ {
			if world.Rank() == 0 {
				if sent := sendsBy(world); sent["get"] > 0 && sent["pipeline"] > 0 {
					return mpi.Send[byte](ctx, world, nil, 1, 0)
				}
				require.NoError(t, mpi.Send(ctx, world, noise(round, len(got)), 1, 0))
				continue
			}
			status, err := mpi.Recv(ctx, world, got, 0, 0)
			if err != nil || status.Count == 0 {
				return err
			}
			require.True(t, bytes.Equal(noise(round, len(got)), got))
		}
	}, mpitest.Transports("self", "sm"))
}

// Each send is cancelled while its receiver may be matching it. The two sides must agree on which happened.
func TestCancellationRacesWithMatching(t *testing.T) {
	const rounds, size = 60, 80_000
	eachProtocol(t, func(ctx context.Context, t *testing.T, world *mpi.Comm, _ string) error {
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		var delivered []byte
		if world.Rank() == 0 {
			for i := range byte(rounds) {
				_, err := mpi.Isend(world, bytes.Repeat([]byte{i}, size), 1, 0).Wait([]context.Context{cancelled, cancelled, ctx}[i%3])
				if err == nil {
					delivered = append(delivered, i)
				} else {
					require.ErrorIs(t, err, context.Canceled)
				}
			}
			return mpi.Send(ctx, world, delivered, 1, 1)
		}
		for got := make([]byte, size); ; {
			status, err := mpi.Recv(ctx, world, got, 0, mpi.AnyTag)
			require.NoError(t, err)
			if status.Tag == 1 {
				assert.Equal(t, got[:status.Count], delivered)
				return nil
			}
			require.Equal(t, size, bytes.Count(got, got[:1]))
			delivered = append(delivered, got[0])
		}
	})
}

func TestEagerSendsStopAtTheReceiversBuffer(t *testing.T) {
	const count, size, buffer = 2000, 1000, 256 << 10
	var configs []testjob.Config
	for _, c := range testjob.Transports() {
		configs = append(configs, c.With("small buffer", mpitest.Setting(settings.Buffer, "256K")))
	}
	testjob.Each(t, configs, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 1 {
			// In reverse, so that nothing is received until everything has been sent.
			for tag, got := count-1, make([]byte, size); tag >= 0; tag-- {
				_, err := mpi.Recv(ctx, world, got, 0, tag)
				require.NoError(t, err)
				require.Equal(t, noise(byte(tag), size), got)
			}
			require.NoError(t, mpi.Send[byte](ctx, world, nil, 0, 0))
			_, err := mpi.Recv(ctx, world, make([]byte, size), 0, 0)
			return err
		}
		var sends []mpi.Request
		for tag := range count {
			sends = append(sends, mpi.Isend(world, noise(byte(tag), size), 1, tag))
		}
		require.NoError(t, mpi.WaitAll(ctx, sends...))
		eager := sendsBy(world)["eager"]
		assert.Positive(t, eager)
		assert.Less(t, eager*size, int64(buffer/2))

		_, err := mpi.Recv[byte](ctx, world, nil, 1, 0)
		require.NoError(t, err)
		require.NoError(t, mpi.Send(ctx, world, make([]byte, size), 1, 0))
		assert.Equal(t, eager+1, sendsBy(world)["eager"], "the credit has come back")
		return nil
	})
}

// A floor is 13 KiB here, so each message is fetched on a loan. Otherwise the ring would deadlock.
func TestASendBeyondTheFloorNeedsNoReceive(t *testing.T) {
	const ranks, size = 40, 16 << 10
	var configs []testjob.Config
	for _, c := range testjob.Transports() {
		for _, protocol := range []string{"auto", "get", "put"} {
			configs = append(configs, c.With(protocol, mpitest.Setting(settings.Buffer, "1M"), mpitest.Setting(settings.Rendezvous, protocol)))
		}
	}
	testjob.Each(t, configs, ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		left, got := (world.Rank()+ranks-1)%ranks, make([]byte, size)
		require.NoError(t, mpi.Send(ctx, world, noise(byte(world.Rank()), size), (world.Rank()+1)%ranks, 0))
		_, err := mpi.Recv(ctx, world, got, left, 0)
		assert.True(t, bytes.Equal(noise(byte(left), size), got))
		return err
	})
}

func TestAnUnknownProtocolIsNamed(t *testing.T) {
	_, err := mpi.Init(t.Context(), mpi.Setting(settings.Rendezvous, "carrier pigeon"))
	assert.ErrorContains(t, err, `GORUN_RENDEZVOUS="carrier pigeon": want auto, get, put or pipeline`)
}

package boot

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
)

type recorder struct{ failed []int }

func (r *recorder) RankFailed(rank int, _ error) { r.failed = append(r.failed, rank) }

func (r *recorder) Describe() string { return "one\ntwo\n" }

func TestGroupExchangesAndFinishes(t *testing.T) {
	g := InProcess(3, NewSecret(), nil)
	var ranks errgroup.Group
	for rank := range 3 {
		ranks.Go(func() error {
			d, err := g.Launcher(rank).Exchange(t.Context(), directory.Entry{Address: fmt.Append(nil, rank)})
			if err == nil {
				address, _ := d.Address(btl.PeerID(2 - rank))
				assert.Equal(t, fmt.Append(nil, 2-rank), address)
			}
			return errors.Join(err, g.Launcher(rank).Finish(t.Context()))
		})
	}
	require.NoError(t, ranks.Wait())
	_, err := g.Launcher(0).Exchange(t.Context(), directory.Entry{})
	assert.ErrorIs(t, err, errExchangedTwice)
}

func TestGroupFailure(t *testing.T) {
	g := InProcess(2, NewSecret(), nil)
	survivor := g.Launcher(0)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, survivor.Finish(cancelled), context.Canceled)

	go g.Launcher(1).Abort(Failure{Reason: "out of luck"})
	_, err := survivor.Exchange(t.Context(), directory.Entry{})
	require.EqualError(t, err, "rank 1 failed: out of luck")
	assert.NoError(t, survivor.Finish(t.Context()))
}

func TestGroupObservers(t *testing.T) {
	g := InProcess(3, NewSecret(), nil)
	var r recorder
	g.Fail(1, errors.New("before Watch"))
	g.Launcher(0).Watch(&r)
	g.Fail(1, errors.New("again"))
	require.NoError(t, g.Launcher(2).Close(nil))
	assert.Equal(t, []int{1, 2}, r.failed)
	assert.Contains(t, g.Describe(), "rank 0:\n  one\n  two\nrank 1:\n  not waiting in the library\n")
}

func TestALauncherOutOfReachIsAnError(t *testing.T) {
	for name, want := range map[string]string{
		"SLURM_STEP_NUM_TASKS": "srun --mpi=pmi2",
		"OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_SIZE=400",
		"PMI_FD":               "not an inherited descriptor",
		settings.JobSize:       settings.Agent,
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "400")
			_, err := Detect(t.Context())
			assert.ErrorContains(t, err, want)
		})
	}
}

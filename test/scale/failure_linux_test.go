package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
)

// The news of a failure may take longer than a rank waits before it asks.
func TestLateNewsOfAFailureAddsNoConnections(t *testing.T) {
	s := shape{64, 2}
	fail := func(m *member, ctx context.Context) error {
		if m.id != 0 {
			time.Sleep(time.Millisecond)
		}
		// As with a death, each rank hears of it from outside: the leader at once, and the others a second later.
		news := time.AfterFunc(time.Duration(min(m.id, 1))*time.Second, func() {
			world := (*rank.Comm)(m.world)
			world.Owner().Engine.Lock()
			defer world.Owner().Engine.Unlock()
			world.Group().Context.Revoke(0, coll.Announced{Err: errKilled})
		})
		defer news.Stop()
		assert.ErrorIs(t, m.world.Barrier(ctx), errKilled)
		return nil
	}
	rows := costs(t, s, []operation{operations[0], {name: "Barrier", run: (*member).barrier}, {name: "Failure", run: fail}})
	assert.LessOrEqual(t, rows[2].rank.connections, rows[1].rank.connections+1)
}

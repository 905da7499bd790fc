//go:build linux

package main

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

func TestAFewJobs(t *testing.T) {
	realjob.Watch(t)
	// The limit is long because other packages' tests share the machine.
	assert.NoError(t, soak(options{jobs: 8, seed: 1, limit: 30 * time.Second}, t.Output()))
}

func TestALeftoverIsFound(t *testing.T) {
	j := &job{random: rand.New(rand.NewPCG(1, 0)), early: true, delay: time.Second, command: []string{"sh", "-c", "sleep 60 & sleep 60 & exec sleep 60"}}
	assert.ErrorContains(t, j.run(t.TempDir(), 500*time.Millisecond), "there were still")
	assert.NoError(t, j.awaitEnd(30*time.Second), "the soak clears up after such a job")
}

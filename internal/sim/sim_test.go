package sim

import (
	"flag"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

var (
	seeds   = flag.Int("seeds", 150, "number of jobs to simulate")
	oneSeed = flag.Int("seed", -1, "simulate this job only, and log each step")
)

func run(t *testing.T, seed int) (d *driver) {
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { d = simulate(t, uint64(seed)) })
	})
	return d
}

func TestSimulation(t *testing.T) {
	if *oneSeed >= 0 {
		run(t, *oneSeed)
		return
	}
	steps, deaths := 0, 0
	for seed := range *seeds {
		if d := run(t, seed); d != nil {
			if steps += d.steps; d.died {
				deaths++
			}
		}
	}
	t.Logf("%d jobs, %d steps, %d deaths", *seeds, steps, deaths)
	assert.GreaterOrEqual(t, deaths, *seeds/5)
}

func TestReplay(t *testing.T) {
	jobs, same := *seeds/10, 0
	for seed := range jobs {
		if a, b := run(t, seed), run(t, seed); a != nil && b != nil && a.trace.Sum64() == b.trace.Sum64() {
			same++
		}
	}
	t.Logf("%d of %d jobs took the same steps twice, with the same tag and size for every message", same, jobs)
	assert.GreaterOrEqual(t, same, jobs*3/4)
}

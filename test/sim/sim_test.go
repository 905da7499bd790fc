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

func run(t *testing.T, seed int, newProgram func(*driver) program) (d *driver) {
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { d = simulate(t, uint64(seed), newProgram) })
	})
	return d
}

func TestSimulation(t *testing.T) {
	if *oneSeed >= 0 {
		run(t, *oneSeed, newScript)
		return
	}
	steps, deaths := 0, 0
	for seed := range *seeds {
		if d := run(t, seed, newScript); d != nil {
			steps += d.steps
			if d.died {
				deaths++
			}
		}
	}
	t.Logf("%d jobs, %d steps, %d deaths", *seeds, steps, deaths)
	assert.GreaterOrEqual(t, deaths, *seeds/5)
}

func TestDisruption(t *testing.T) {
	if *oneSeed >= 0 {
		run(t, *oneSeed, newDisruption)
		return
	}
	cancels, closes, successes := 0, 0, 0
	for seed := range *seeds {
		if d := run(t, seed, newDisruption); d != nil {
			j := d.program.(*disruption)
			cancels, closes, successes = cancels+j.cancels, closes+j.closes, successes+j.successes
		}
	}
	t.Logf("%d jobs, %d waits cancelled, %d early closes, %d promises checked", *seeds, cancels, closes, successes)
	assert.GreaterOrEqual(t, min(cancels, 2*closes, successes), *seeds)
}

func TestReplay(t *testing.T) {
	jobs, same := *seeds/10, 0
	for seed := range jobs {
		if a, b := run(t, seed, newScript), run(t, seed, newScript); a != nil && b != nil && a.trace.Sum64() == b.trace.Sum64() {
			same++
		}
	}
	t.Logf("%d of %d jobs took the same steps twice, with the same tag and size for every message", same, jobs)
	assert.GreaterOrEqual(t, same, jobs*3/4)
}

// Random deaths seldom fall between the commands that open a window.
func TestADeathAtEachOfTheFirstSteps(t *testing.T) {
	for i := range 2 * 80 {
		d := run(t, 600, func(d *driver) program {
			d.deathStep, d.resident, d.borrowed = i/2, i%2 == 1, d.borrowed && i%2 == 0
			return newScript(d)
		})
		if d != nil {
			assert.True(t, d.died, "the seed has to have a victim")
		}
	}
}

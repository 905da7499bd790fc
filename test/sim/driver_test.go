package sim

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/rank"
)

// A driver makes every decision of one job.
type driver struct {
	*plan
	t       *testing.T
	random  *rand.Rand
	net     *network
	group   *boot.Group
	program program
	// worlds has each rank's world, and ended says that its program is over.
	worlds []*mpi.Comm
	ended  []bool

	steps, deathStep         int
	died, announced, stopped bool
	// slow holds the links that are served only now and then, so that others overtake them by far.
	slow  map[*link]bool
	trace hash.Hash64
}

// A program is what the ranks of a job do. Apart from run, its methods are called while all else is blocked.
type program interface {
	run(rank int, world *mpi.Comm)
	// addSteps offers the calls that ranks are ready to make.
	addSteps(add func(weight int, step func()))
	// disturb may come before any step, and afterStep comes after each.
	disturb()
	afterStep()
	// unstick is called when no step changes anything, and reports whether the job can go on.
	unstick() bool
	// mortal reports whether a process may be killed now.
	mortal(process int) bool
	stop()
}

// simulate runs the job of a seed in the current bubble.
func simulate(t *testing.T, seed uint64, newProgram func(*driver) program) *driver {
	random := rand.New(rand.NewPCG(seed, 0))
	d := &driver{plan: newPlan(random), t: t, random: random, slow: map[*link]bool{}, trace: fnv.New64()}
	d.resident = seed%3 == 1
	d.borrowed = d.borrowed && !d.resident
	d.deathStep = random.IntN(350 * d.ranks)
	d.program = newProgram(d)
	t.Logf("%d ranks, worker %s, borrowed %t, resident %t, victim %d at step %d, %v", d.ranks, d.worker, d.borrowed, d.resident, d.victim, d.deathStep, d.settings)
	d.net = newNetwork(d.ranks+1, func() int { return pick(random, 1, 2, 8, 1000) })
	for _, l := range d.net.links {
		d.slow[l] = random.IntN(4) == 0
	}
	secret := boot.NewSecret()
	networks.Store(secret, d.net)
	defer networks.Delete(secret)

	var roster offload.Roster
	if d.hasWorker() {
		spec := offload.Spec{Secret: secret, Ranks: d.ranks, LocalSize: d.ranks, DefaultThreads: 1, Host: boot.InProcessHost, InProcess: true, Settings: d.settings}
		if d.worker == "remote" {
			spec.Host = "dpu"
		}
		worker, err := offload.StartStandalone(spec)
		require.NoError(t, err)
		defer func() { assert.NoError(t, worker.Close()) }()
		roster = worker.Roster()
	}
	d.group = boot.InProcess(d.ranks, secret, roster.For)
	d.start()
	defer d.stop()
	d.drive()
	return d
}

func (d *driver) start() {
	d.worlds, d.ended = make([]*mpi.Comm, d.ranks), make([]bool, d.ranks+1)
	for id := range d.ranks {
		go func() {
			defer func() { d.ended[id] = true }()
			world, err := rank.Start(ctx, patient{d.group.Launcher(id)}, d.settings)
			if assert.NoError(d.t, err) {
				d.worlds[id] = (*mpi.Comm)(world)
				d.program.run(id, d.worlds[id])
			}
		}()
	}
	synctest.Wait()
}

// stop ends whatever a failure has left running.
func (d *driver) stop() {
	d.stopped = true
	d.program.stop()
	for _, world := range d.worlds {
		if world != nil {
			(*rank.Comm)(world).Owner().Abort(1, errors.New("the simulation has ended"))
		}
	}
}

// patience is the number of ticks after which work that was issued must have gone out.
const patience = 10

func (d *driver) drive() {
	for idle := 0; !d.t.Failed() && d.anyLiving(); d.steps++ {
		if idle == 0 {
			d.program.disturb()
			d.runUntilBlocked()
		}
		steps := d.possibleSteps()
		switch {
		case d.steps == d.deathStep && d.victim != nobody && d.living(d.victim) && d.program.mortal(d.victim):
			d.kill()
		case len(steps) > 0 && d.random.IntN(30) > 0:
			pick(d.random, steps...)()
			idle = 0
		case len(steps) > 0 && d.random.IntN(2) == 0:
			l := pick(d.random, d.net.links...)
			d.note("jam %d>%d", l.from, l.to)
			l.jammed = true
		case len(steps) == 0 && idle == patience:
			if !d.program.unstick() {
				d.t.Errorf("hung at step %d:\n%s", d.steps, d.group.Describe())
			}
			idle = 1
		default:
			if len(steps) == 0 {
				idle++
			}
			d.tick(time.Millisecond)
		}
		d.runUntilBlocked()
	}
}

func (d *driver) tick(length time.Duration) {
	d.note("tick")
	d.net.ticks.Add(1)
	time.Sleep(length)
	d.runUntilBlocked()
}

// runUntilBlocked lets the processes act on a step, one after another.
func (d *driver) runUntilBlocked() {
	synctest.Wait()
	for _, m := range d.net.modules {
		if m.rouse() {
			synctest.Wait()
		}
	}
	d.program.afterStep()
}

// living is for a rank, or for the worker, whose number follows theirs.
func (d *driver) living(process int) bool {
	return !d.ended[process] && (!d.died || process != d.victim)
}

func (d *driver) anyLiving() bool {
	for id := range d.ranks {
		if d.living(id) {
			return true
		}
	}
	return false
}

func (d *driver) note(format string, args ...any) {
	fmt.Fprintf(d.trace, format, args...)
	if *oneSeed >= 0 {
		d.t.Logf("%d: %s", d.steps, fmt.Sprintf(format, args...))
	}
}

// often is the weight of the usual step.
const often = 10

func (d *driver) possibleSteps() (steps []func()) {
	add := func(weight int, f func()) {
		for range weight {
			steps = append(steps, f)
		}
	}
	d.program.addSteps(add)
	for _, l := range d.net.links {
		weight := often
		if d.slow[l] {
			weight = 1
		}
		if l.jammed {
			add(1, func() { d.note("free %d>%d", l.from, l.to); l.jammed = false })
		}
		switch back := l.receiver.out[l.from]; {
		case l.receiver.dead:
		case l.pushed > 0:
			add(weight, func() { d.deliver(l) })
		case l.sender.dead && !l.hungUp && (l.used || back.used):
			add(1, func() {
				d.note("hang up %d>%d", l.from, l.to)
				l.hungUp, l.receiver.inbox = true, append(l.receiver.inbox, message{from: l.from, hangUp: true})
			})
		}
	}
	// The ranks learn of a worker's death from their links alone.
	if d.died && !d.announced && d.victim != d.ranks {
		add(1, d.announce)
	}
	return steps
}

func (d *driver) deliver(l *link) {
	for range 1 + d.random.IntN(min(l.pushed, 3)) {
		m := l.deliver()
		d.note("deliver %d>%d: tag %#x, %d bytes", l.from, l.to, m.tag, len(m.data))
	}
}

// kill silences the victim. Some of what it has sent still arrives.
func (d *driver) kill() {
	d.note("process %d dies", d.victim)
	m := d.net.modules[d.victim]
	d.died, m.dead = true, true
	for _, l := range m.out {
		l.pushed = d.random.IntN(l.pushed + 1)
		l.queue = l.queue[:l.pushed]
	}
}

// announce is the launcher's news of the death, which may overtake the victim's last messages.
func (d *driver) announce() {
	d.note("the launcher tells")
	d.announced = true
	(*rank.Comm)(d.worlds[d.victim]).Owner().Abort(1, errors.New("killed"))
	synctest.Wait()
	for _, m := range d.net.modules[:d.ranks] {
		if !m.dead && !m.closed && len(m.inbox) > 0 {
			d.t.Errorf("rank %d gave the victim up before it had read what had arrived", m.cfg.Self)
		}
	}
}

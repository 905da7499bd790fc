package sim

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/core"
	"github.com/gorun-hpc/mpi/internal/dpujob"
)

// A driver makes every decision of one job.
type driver struct {
	*plan
	t      *testing.T
	random *rand.Rand
	net    *network
	group  *boot.Group
	all    []*rank

	steps, deathStep         int
	died, announced, stopped bool
	// slow holds the links that are served only now and then, so that others overtake them by far.
	slow  map[*link]bool
	trace hash.Hash64
}

// simulate runs the job of a seed in the current bubble.
func simulate(t *testing.T, seed uint64) *driver {
	random := rand.New(rand.NewPCG(seed, 0))
	d := &driver{plan: newPlan(random), t: t, random: random, slow: map[*link]bool{}, trace: fnv.New64()}
	d.deathStep = random.IntN(350 * d.ranks)
	t.Logf("%d ranks, worker %s, borrowed %t, victim %d at step %d, %v", d.ranks, d.worker, d.borrowed, d.victim, d.deathStep, d.settings)
	d.net = newNetwork(d.ranks+1, func() int { return pick(random, 1, 2, 8, 1000) })
	for _, l := range d.net.links {
		d.slow[l] = random.IntN(4) == 0
	}
	secret := boot.NewSecret()
	networks.Store(secret, d.net)
	defer networks.Delete(secret)

	var card []byte
	if d.worker != "off" {
		spec := dpujob.Spec{Secret: secret, Ranks: d.ranks, Host: boot.InProcessHost, InProcess: true, Settings: d.settings}
		if d.worker == "remote" {
			spec.Host = "card"
		}
		worker, err := dpujob.Start(spec)
		require.NoError(t, err)
		defer func() { assert.NoError(t, worker.Close()) }()
		card = worker.Card()
	}
	d.group = boot.InProcess(d.ranks, secret, card)
	d.start()
	defer d.stop()
	d.drive()
	return d
}

func (d *driver) start() {
	for id := range d.ranks {
		r := &rank{driver: d, id: id, unreceived: make([][]call, d.ranks), turn: make(chan struct{})}
		d.all = append(d.all, r)
		go func() {
			defer func() { r.ended = true }()
			world, err := core.Start(ctx, patient{d.group.Launcher(id)}, d.settings)
			if assert.NoError(d.t, err) {
				r.world = (*mpi.Comm)(world)
				r.run()
			}
		}()
	}
	synctest.Wait()
}

// stop ends whatever a failure has left running.
func (d *driver) stop() {
	for _, r := range d.all {
		close(r.turn)
	}
	d.stopped = true
	for _, r := range d.all {
		if r.world != nil {
			(*core.Comm)(r.world).Owner().Abort(1, errors.New("the simulation has ended"))
		}
	}
}

// patience is the number of ticks after which work that was issued must have gone out.
const patience = 10

func (d *driver) drive() {
	for idle := 0; !d.t.Failed() && slices.ContainsFunc(d.all, d.living); d.steps++ {
		steps := d.possibleSteps()
		switch {
		case d.steps == d.deathStep && d.victim != nobody && d.living(d.all[d.victim]):
			d.kill()
		case len(steps) > 0 && d.random.IntN(30) > 0:
			pick(d.random, steps...)()
			idle = 0
		case len(steps) > 0 && d.random.IntN(2) == 0:
			l := pick(d.random, d.net.links...)
			d.note("jam %d>%d", l.from, l.to)
			l.jammed = true
		case len(steps) == 0 && idle == patience:
			d.t.Errorf("hung at step %d:\n%s", d.steps, d.group.Describe())
		default:
			if len(steps) == 0 {
				idle++
			}
			d.note("tick")
			d.net.ticks.Add(1)
			time.Sleep(time.Millisecond)
		}
		d.settle()
	}
}

// settle lets the processes act on a step, one after another.
func (d *driver) settle() {
	synctest.Wait()
	for _, m := range d.net.modules {
		if m.rouse() {
			synctest.Wait()
		}
	}
}

func (d *driver) living(r *rank) bool { return !r.ended && (!d.died || r.id != d.victim) }

func (d *driver) note(format string, args ...any) {
	fmt.Fprintf(d.trace, format, args...)
	if *oneSeed >= 0 {
		d.t.Logf("%d: %s", d.steps, fmt.Sprintf(format, args...))
	}
}

func (d *driver) possibleSteps() (steps []func()) {
	const often = 10
	add := func(weight int, f func()) {
		for range weight {
			steps = append(steps, f)
		}
	}
	for _, r := range d.all {
		ahead := slices.ContainsFunc(d.all, func(o *rank) bool { return d.living(o) && o.meetings < r.meetings })
		if d.living(r) && r.waiting && !ahead {
			add(often, func() {
				d.note("rank %d goes on: %s", r.id, r.doing)
				r.waiting = false
				r.turn <- struct{}{}
			})
		}
	}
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
	if d.died && !d.announced {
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
	d.note("rank %d dies", d.victim)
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
	(*core.Comm)(d.all[d.victim].world).Owner().Abort(1, errors.New("killed"))
	for _, m := range d.net.modules[:d.ranks] {
		if !m.dead && !m.closed && len(m.inbox) > 0 {
			d.t.Errorf("rank %d gave the victim up before it had read what had arrived", m.cfg.Self)
		}
	}
}

package sim

import (
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/osc"
)

// A disruption is a job in which the driver also cancels calls, and has second goroutines flush and close.
// No serial model can say what such a job computes, so it checks what each nil has promised.
type disruption struct {
	*driver
	members []*member
	// phases is the program of every rank.
	phases []func(a *actor, phase int)

	parent, data, log, queue, comm, tagged, region *object
	// closeSteps are those at which some rank closes something early.
	closeSteps []int
	logSize    int
	// lastStamp numbers the writes and records, so that a later one has a larger value.
	lastStamp int
	// handed[to] is what the latest holder of a rank's lock has written under it.
	handed []promise
	// unnotified says that a rank has given up a PutNotify.
	unnotified []bool
	// cancels, closes and successes count what the jobs have exercised.
	cancels, closes, successes int
}

// An object is a window, queue or communicator, with its state on all ranks.
type object struct {
	name string
	// fragile lets the driver cancel its collectives, and broken says that it has.
	fragile, broken bool
	// closing says that a rank has begun to close it, or has failed to open it; closed, that it has finished.
	closing, closed []bool
	// entered[rank] has what the rank had issued when it entered each fence or drain, and left when it began to close.
	entered, left [][]promise
	// memory[rank] is a window's part, or nil if it cannot be seen any more.
	memory [][]int
}

// A member is one rank of a disrupted job. Its first actor runs the phases.
type member struct {
	*disruption
	id     int
	actors []*actor

	world, dup *mpi.Comm
	windows    map[*object]*osc.Window[int]
	q          *osc.Queue[int]
	worker     *dpu.Worker
	arena      []int
	// client has registered, for the left neighbour to write.
	client     *dpu.Client
	registered dpu.Region
	// ready says that all has been opened, and finishing that all has been closed.
	ready, finishing bool

	issued promise
	// highest[to] has the latest stamp that may have reached each cell of this rank's stripe.
	highest [][]int
	// unflushed[to] says that puts may be under way, which nothing orders.
	unflushed []bool
	// completed has what was issued before each Complete, and notified before each phase's PutNotify. epochs counts the Posts.
	completed []promise
	notified  map[int]promise
	epochs    int
	// consumed counts each stamp that has come out of the queue.
	consumed map[int]int

	loansMutex sync.Mutex
	loans      []loan
}

// everyone stands for the peer of a call that is not collective but involves every rank.
const everyone = -4

// roomyLog is a size at which no append is dropped.
const roomyLog = 1 << 15

func newDisruption(d *driver) program {
	j := &disruption{driver: d, logSize: pick(d.random, 300, roomyLog), handed: make([]promise, d.ranks), unnotified: make([]bool, d.ranks)}
	newObject := func(name string) *object {
		return &object{
			name: name, fragile: d.random.IntN(3) == 0, closing: make([]bool, d.ranks), closed: make([]bool, d.ranks),
			entered: make([][]promise, d.ranks), left: make([][]promise, d.ranks), memory: make([][]int, d.ranks),
		}
	}
	j.parent, j.data, j.log = newObject("the world"), newObject("the data"), newObject("the log")
	j.queue, j.comm, j.tagged = newObject("the queue"), newObject("the communicator"), newObject("the worker")
	j.region = newObject("the worker's region")
	for range d.random.IntN(4) {
		j.closeSteps = append(j.closeSteps, d.random.IntN(400*d.ranks))
	}
	if d.victim != nobody && d.hasWorker() && d.random.IntN(4) == 0 {
		d.victim = d.ranks
	}
	d.deathStep = d.random.IntN(500 * d.ranks)
	for range 40 {
		j.phases = append(j.phases, pick(d.random, allPhases...))
	}
	for id := range d.ranks {
		j.members = append(j.members, &member{
			disruption: j, id: id, windows: map[*object]*osc.Window[int]{}, consumed: map[int]int{}, notified: map[int]promise{},
			issued: newPromise(id, d.ranks), highest: grid[int](d.ranks, stripe), unflushed: make([]bool, d.ranks),
		})
	}
	return j
}

// run implements program.
func (j *disruption) run(id int, world *mpi.Comm) {
	m := j.members[id]
	m.world = world
	a := m.newActor()
	defer func() { a.state = ended }()
	a.runPhases()
}

// actorsIn lists the living ranks' actors that are in a state.
func (j *disruption) actorsIn(state actorState) (actors []*actor) {
	for _, m := range j.members {
		for _, a := range m.actors {
			if a.state == state && j.living(m.id) {
				actors = append(actors, a)
			}
		}
	}
	return actors
}

// addSteps implements program.
func (j *disruption) addSteps(add func(weight int, step func())) {
	for _, a := range j.actorsIn(betweenCalls) {
		if a != a.actors[0] || !a.finishing || !slices.ContainsFunc(a.actors, func(o *actor) bool { return o != a && o.state != ended }) {
			add(often, func() {
				j.note("rank %d goes on: %s", a.id, a.doing)
				a.resume()
			})
		}
	}
}

// disturb implements program. It is apart from the possible steps, so that it never ends a hang.
func (j *disruption) disturb() {
	m, calls := pick(j.random, j.members...), j.actorsIn(calling)
	usable := m.ready && !m.finishing && j.living(m.id)
	switch dice := j.random.IntN(100); {
	case usable && slices.Contains(j.closeSteps, j.steps):
		j.closes++
		o := pick(j.random, j.data, j.data, j.log, j.queue, j.comm, j.region)
		m.spawn(func(a *actor) { a.close(o) })
	case usable && dice < 2:
		o, to := pick(j.random, j.data, j.log), pick(j.random, everyone, j.random.IntN(j.ranks))
		m.spawn(func(a *actor) { a.flush(o, to) })
	case len(calls) > 0 && dice < 6:
		if a := pick(j.random, calls...); a.mayCancel() && !a.cancelled {
			j.cancels++
			a.interrupt()
		}
	}
}

func (m *member) spawn(f func(*actor)) {
	a := m.newActor()
	go func() {
		defer func() { a.state = ended }()
		f(a)
	}()
}

// afterStep implements program. The actors whose calls have returned check them, before anything more is delivered.
func (j *disruption) afterStep() {
	for _, a := range j.actorsIn(returned) {
		a.resume()
	}
}

// unstick implements program. It lets the library's own timeouts pass, or else ends a wait that is allowed to hang.
func (j *disruption) unstick() bool {
	waiting := j.actorsIn(calling)
	j.tick(5 * time.Second)
	if len(j.possibleSteps()) > 0 || !slices.Equal(waiting, j.actorsIn(calling)) {
		return true
	}
	for _, a := range waiting {
		if !a.cancelled && a.hangsLegally() {
			a.interrupt()
			return true
		}
	}
	for _, a := range waiting {
		j.t.Logf("rank %d is in %s", a.id, a.doing)
	}
	return false
}

// mortal implements program. The launcher in this process does not report a rank that has begun to finish.
func (j *disruption) mortal(id int) bool {
	if id == j.ranks {
		return !slices.ContainsFunc(j.members, func(m *member) bool { return m.finishing })
	}
	return !j.members[id].finishing
}

// stop implements program.
func (j *disruption) stop() {
	for _, m := range j.members {
		m.checkLoans()
		for _, a := range m.actors {
			close(a.turn)
			if a.cancel != nil {
				a.cancel()
			}
		}
	}
}

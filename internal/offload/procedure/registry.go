package procedure

import (
	"errors"
	"sync"
)

// The registry is global because the procedures are the program's, and every rank and worker in it has the same.
var registry struct {
	sync.RWMutex
	byName map[uint64]*Procedure
	// frozen counts the ranks that are running.
	frozen int
}

var (
	errTwice = errors.New("the program declares it twice")
	errLate  = errors.New("it was declared after Init, so no worker can have it: call NewProc while a package is initialised")
)

func register(p *Procedure) {
	registry.Lock()
	defer registry.Unlock()
	switch first := registry.byName[p.ID.Name]; {
	case registry.frozen > 0:
		p.err = errLate
	case first != nil:
		first.err, p.err = errTwice, errTwice
	case registry.byName == nil:
		registry.byName = map[uint64]*Procedure{p.ID.Name: p}
	default:
		registry.byName[p.ID.Name] = p
	}
}

// SetHint gives a procedure a hint, unless a rank is running. No other worker would then have it, and results do not
// depend on it.
func (p *Procedure) SetHint(hint Hint) {
	registry.Lock()
	defer registry.Unlock()
	if registry.frozen == 0 {
		p.hint = hint
	}
}

// Freeze refuses new procedures until thaw is called. A rank does so, since a worker's process stops at Init.
func Freeze() (thaw func()) {
	add := func(n int) {
		registry.Lock()
		defer registry.Unlock()
		registry.frozen += n
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// Any reports whether the program has procedures, and so has to be its own worker.
func Any() bool {
	registry.RLock()
	defer registry.RUnlock()
	return len(registry.byName) > 0
}

// Find returns the procedure with an ID's name, whatever its types, or nil.
func Find(id ID) *Procedure {
	registry.RLock()
	defer registry.RUnlock()
	return registry.byName[id.Name]
}

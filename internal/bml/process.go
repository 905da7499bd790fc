// Package bml (BTL management layer) manages a process's transports. It opens them, augments them with amrdma, picks
// one for each peer, and resolves remote keys to the operations, native or emulated, that reach one region.
//
// The transports of package btl stand below it. Packages pml, rma and offload stand above it, and reach peers only
// through a Process.
package bml

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/relay"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// Config places a process in its job.
type Config struct {
	Self btl.PeerID
	// Ranks is the job's size. Peers with that id or a higher one are workers.
	Ranks int
	// LocalRanks counts the ranks that compete for this host's cores.
	LocalRanks int
	Host       string
	MultiHost  bool
	// InProcess says that peers are goroutines of this process.
	InProcess bool
	// Supervised says that the launcher tells this process of every rank's death.
	Supervised bool
	// Ancestor is the id of a process from which all peers on this host descend, or 0 if none is known.
	Ancestor int
	Secret   [32]byte
	Settings settings.Values
	// Warn, if not nil, tells the user of a trouble that the whole host probably has. It must not block.
	Warn func(text string)
}

// A Process is one process's end of a job: a rank or a worker. Between Start and
// Close its methods need the engine's lock, unless they say otherwise.
type Process struct {
	Engine *progress.Engine
	Config
	// Staging moves the data of buffers that lie on a device.
	Staging *stage.Pools
	// Issued counts the operations that the layers above start.
	Issued trace.Counters
	// Room is broadcast whenever queued messages have moved on, or a peer has failed.
	Room progress.Signal
	// OnRoom, if not nil, is called whenever queued messages have moved on.
	OnRoom func()
	// OnLoss, if not nil, is called by Lose before anything fails.
	OnLoss func(peer btl.PeerID, cause error)

	// transports lists those that the job may use. opened adds one that only the witness uses.
	transports, opened []*Transport
	// witness is nil unless a transport needs one.
	witness *witness
	// active lists the transports in use. anyWoken says that one of the transports has asked for a poll.
	active   []*Transport
	anyWoken atomic.Bool
	armed    bool
	tasks    []Task
	// busyRounds counts the rounds of polling in which something happened.
	busyRounds uint64
	address    []byte
	peers      map[btl.PeerID]*Peer
	// addresses holds those that have been introduced or fetched.
	addresses map[btl.PeerID][]byte
	// directory is nil in a worker.
	directory *directory.Directory
	// neighbours holds the ranks that ReadExposed has read from, as the transport sees them.
	neighbours map[btl.PeerID]btl.Peer
	observers  []func(btl.PeerID, error)
	// failed holds the peers whose failure the observers have been told of. A peer that could not be connected is lost
	// too, but is not reported to them.
	failed map[btl.PeerID]bool
	// broken is why the process as a whole has failed.
	broken error
	// anyLost lets Lost answer without a look-up as long as no peer has been lost.
	anyLost bool
	regions pool.Table[*Region]
	// inUse is btl.ErrMemoryInUse if Close has to report that.
	inUse error
	// foreignIDs finds a foreign peer by its address.
	foreignIDs map[string]btl.PeerID
}

// A Transport is an open, augmented module.
type Transport struct {
	*amrdma.Module
	Name   string
	Reach  btl.Reach
	router btl.Router
	// coherent resolves keys whose atomics have to be coherent with the target's processor.
	coherent *amrdma.Explicit
	// A transport is dormant until it is first used or asks for a poll. Until then it stays armed and is not polled.
	dormant bool
	woken   atomic.Bool
	idleness
}

// Open opens the allowed transports. The layers above then install their handlers, and call Start.
func Open(cfg Config) (*Process, error) {
	spin, err := cfg.Settings.Duration(settings.Spin, settings.DefaultSpin)
	if err != nil {
		return nil, err
	}
	staging, err := cfg.Settings.Size(settings.DeviceBuffer, settings.DefaultDeviceBuffer)
	if err != nil {
		return nil, err
	}
	choices, err := choose(cfg.Settings, btl.Factories(), !cfg.isRank(cfg.Self))
	if err != nil {
		return nil, err
	}
	if err := cfg.CheckDescriptors(0); err != nil {
		return nil, err
	}
	proc := &Process{Config: cfg, peers: map[btl.PeerID]*Peer{}, addresses: map[btl.PeerID][]byte{}, failed: map[btl.PeerID]bool{}}
	proc.neighbours = map[btl.PeerID]btl.Peer{}
	proc.Engine = progress.New(progress.Policy{
		Spin: spin, InProcess: cfg.InProcess, OneP: runtime.GOMAXPROCS(0) == 1, Server: !cfg.isRank(cfg.Self),
	})
	proc.Staging = stage.New(staging, func() { proc.AddTask(proc.Staging) }, proc.Engine.Wake)
	for _, c := range choices {
		switch t, err := proc.open(c); {
		case err == nil:
			proc.transports = append(proc.transports, t)
		case errors.Is(err, btl.ErrUnavailable) && !c.requested:
			proc.warnOfFallback(c.Name, err)
		default:
			return nil, errors.Join(fmt.Errorf("open transport %s: %w", c.Name, err), proc.closeTransports())
		}
	}
	proc.openWitness()
	proc.address = proc.makeAddress()
	proc.addresses[cfg.Self] = proc.address
	return proc, nil
}

func (c *Config) isRank(id btl.PeerID) bool { return id >= 0 && int(id) < c.Ranks }

// JobReach returns the reach that a transport needs in order to connect any two of the job's processes.
func (c *Config) JobReach() btl.Reach {
	if c.MultiHost {
		return btl.AnyHost
	}
	return btl.SameHost
}

func (proc *Process) open(c choice) (*Transport, error) {
	t := &Transport{Name: c.Name, Reach: c.Reach, idleness: idleness{network: c.Reach == btl.AnyHost}}
	var err error
	t.Module, err = amrdma.Open(c.Factory, btl.Config{
		Self: proc.Self, Host: proc.Host, Ranks: proc.Ranks, MultiHost: proc.MultiHost, Requested: c.requested,
		Secret: proc.Secret, Settings: proc.Settings,
		Router: &t.router, Wake: func() { proc.wake(t) },
		Fail: func(id btl.PeerID, cause error) {
			if !proc.witness.absorbs(t, id, cause) {
				proc.Lose(id, cause)
			}
		},
		Lookup: func(id btl.PeerID) (btl.Peer, bool) {
			proc.activate(t)
			return proc.lookup(id, t.Name)
		},
	})
	if err != nil {
		return nil, err
	}
	if copier, ok := t.Module.Module.(optional.SingleCopier); ok && !proc.InProcess {
		copier.AdmitDescendants(proc.Ancestor)
	}
	link.SetOf(t.Module).OnMove = proc.moved
	relay.Attach(t.Module, proc.Staging)
	t.coherent = t.Explicit(amrdma.ExplicitOptions{Request: amrdma.CoherentAtomics})
	proc.opened = append(proc.opened, t)
	t.dormant = true
	if !t.Arm() {
		proc.activate(t)
	}
	return t, nil
}

// warnOfFallback tells the user why a transport is passed over, if the transport thinks that worth telling.
func (proc *Process) warnOfFallback(transport string, err error) {
	if fallback, ok := errors.AsType[*optional.Fallback](err); ok {
		proc.warn(fmt.Sprintf("transport %s is passed over: %s", transport, fallback.Reason))
	}
}

func (proc *Process) warn(text string) {
	if proc.Warn != nil {
		proc.Warn(text)
	}
}

func (proc *Process) moved() {
	proc.Room.Broadcast()
	if proc.OnRoom != nil {
		proc.OnRoom()
	}
}

// Transports returns the open transports, the most exclusive first. It needs no lock.
func (proc *Process) Transports() []*Transport { return proc.transports }

// Handle routes a tag's messages, from any transport, to h.
func (proc *Process) Handle(tag btl.Tag, h btl.Handler) {
	for _, t := range proc.transports {
		t.router.Handle(tag, h)
	}
}

// HandlePieces routes a tag's pieces, from any transport, to p.
func (proc *Process) HandlePieces(tag btl.Tag, p btl.Placer) {
	for _, t := range proc.transports {
		t.router.HandlePieces(tag, p)
	}
}

// Start begins serving the transports.
func (proc *Process) Start(d *directory.Directory) {
	proc.directory = d
	proc.Engine.Start((*source)(proc), proc.RanksPerCPU())
}

// StartWorker is Start for a process that is no rank. It binds the polling thread to cpus, unless that is nil, and
// measures how busy it is.
func (proc *Process) StartWorker(cpus []int) *progress.Meter {
	meter := progress.NewMeter((*source)(proc))
	proc.Engine.CPUs = cpus
	proc.Engine.Start(meter, proc.RanksPerCPU())
	return meter
}

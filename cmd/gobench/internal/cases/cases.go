// Package cases is the work that gobench's ranks time. It uses the library through its public API alone, and
// cmd/gobench/twin does the same work in C for the cases that are measured against other MPIs.
package cases

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
)

// The roles of the two ranks.
const origin, target = 0, 1

// Options applies to every case.
type Options struct {
	// Time is how long to measure, after a warm-up of an eighth of that.
	Time time.Duration
	// WorkerPID is a godpu on this machine, or 0. Its CPU time and that of its jobs' processes are counted.
	WorkerPID int
	// OpenDevice returns a rank's device, for the case that needs one.
	OpenDevice func(rank int) (device.Device, error)
}

// A Case is a kind of work with its size.
type Case struct {
	name  string
	kind  kind
	param int
}

type kind struct {
	// Either setup or direct is set.
	setup  func(r *rank, param int) (*workload, error)
	direct func(r *rank) (Result, error)
	// param is the default for the number after the name, or 0 if the case takes none.
	param int
	// The number lies between these. A minParam of 0 stands for 1.
	minParam, maxParam  int
	anySize, procedures bool
}

func (k kind) withProcedures() kind {
	k.procedures = true
	return k
}

// NeedsProcedures reports whether the case can run only after DeclareProcedures.
func (c Case) NeedsProcedures() bool { return c.kind.procedures }

const maxBytes = 1 << 30

// ofBlocks returns the kind for a collective whose number is the size of a block.
func ofBlocks(setup func(r *rank, size int) (*workload, error)) kind {
	return kind{setup: setup, param: 8, maxParam: maxBytes, anySize: true}
}

var kinds = map[string]kind{
	"pingpong":  {setup: pingpong, param: 8, maxParam: maxBytes},
	"mixed":     {direct: mixed, anySize: true},
	"msgrate":   {setup: oneStream, param: 8, maxParam: maxBytes / inFlight},
	"bandwidth": {setup: oneStream, param: 1 << 20, maxParam: maxBytes / inFlight},
	"device":    {setup: deviceStream, param: 4 << 20, maxParam: maxBytes / inFlight},
	"threads":   {setup: manyStreams, param: 4, maxParam: 4096},
	"idle":      {setup: idle},
	"put":       {setup: put, param: 8, maxParam: maxBytes},
	"get":       {setup: get, param: 8, maxParam: maxBytes},
	"fetchadd":  {setup: fetchAdd},
	"busy":      {setup: busy},
	"append":    {setup: appendRecords},
	"scatter":   {setup: scatter},
	"gups":      {setup: gups},
	"shards":    {setup: shards},
	"request":   {setup: request},
	"memory":    {direct: memory, anySize: true},
	"startup":   {direct: func(*rank) (Result, error) { return Result{}, nil }, anySize: true},

	"barrier":   {setup: barrier, anySize: true},
	"bcast":     ofBlocks(bcast),
	"allreduce": ofBlocks(allreduce),
	"allgather": ofBlocks(allgather),
	"alltoall":  ofBlocks(alltoall),
	"alltoallv": ofBlocks(alltoallv),
	"gatherv":   ofBlocks(gatherv),
	"scatterv":  ofBlocks(scatterv),

	"iallreduce":       {setup: iallreduce, anySize: true},
	"allreduce-slices": userSum(sumBySlices),
	"allreduce-func":   userSum(sumByFunc),

	"halo-faces":   halo(true, false),
	"halo-corners": halo(true, true),
	"halo-open":    halo(false, false),

	"histogram":           kernel(histogramByScatter, tableBits),
	"histogram-alltoallv": kernel(histogramByAlltoallv, tableBits),
	"pagerank":            kernel(pageRankByScatter, vertexBits),
	"pagerank-alltoallv":  kernel(pageRankByAlltoallv, vertexBits),
	"kmer":                kernel(kmersByQueue, tableBits),
	"kmer-alltoallv":      kernel(kmersByAlltoallv, tableBits),
	"gather":              kernel(gatherByWindow, tableBits),
	"gather-alltoallv":    kernel(gatherByAlltoallv, tableBits),
	"hashtable":           kernel(hashTableBy(&prefetching), tableBits).withProcedures(),
	"hashtable-plain":     kernel(hashTableBy(&plain), tableBits).withProcedures(),
	"hashtable-alltoallv": kernel(hashTableByAlltoallv, tableBits),
	"resident":            kernel(residentByScatter, tableBits),
	"resident-alltoallv":  kernel(residentByAlltoallv, tableBits),
}

// Names lists the cases.
func Names() []string { return slices.Sorted(maps.Keys(kinds)) }

// Parse reads NAME or NAME:NUMBER.
func Parse(text string) (Case, error) {
	name, number, numbered := strings.Cut(text, ":")
	k, known := kinds[name]
	c := Case{name: text, kind: k, param: k.param}
	switch {
	case !known:
		return c, fmt.Errorf("unknown case %q: want one of %s", name, strings.Join(Names(), ", "))
	case !numbered:
		return c, nil
	case k.param == 0:
		return c, fmt.Errorf("case %q: %s takes no number", text, name)
	}
	var err error
	c.param, err = strconv.Atoi(number)
	if least := max(k.minParam, 1); err != nil || c.param < least || c.param > k.maxParam {
		return c, fmt.Errorf("case %q: want a number from %d to %d", text, least, k.maxParam)
	}
	return c, nil
}

// Run measures the case and checks its data. Every rank calls it, and rank 0's result is the one to report.
func (c Case) Run(ctx context.Context, world *mpi.Comm, o Options) (Result, error) {
	result, err := c.run(newRank(ctx, world, o))
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", c.name, err)
	}
	result.Case = c.name
	return result, nil
}

func (c Case) run(r *rank) (Result, error) {
	if !c.kind.anySize && r.world.Size() != 2 {
		return Result{}, errors.New("needs two ranks: start it with gorun -n 2")
	}
	if c.kind.direct != nil {
		return c.kind.direct(r)
	}
	w, err := c.kind.setup(r, c.param)
	if err != nil {
		return Result{}, err
	}
	if w.yardstick != nil {
		return r.measureAgainst(w)
	}
	return r.measure(w)
}

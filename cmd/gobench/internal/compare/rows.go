package compare

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/report"
)

// A setting says where the ranks are and what joins them.
type setting string

const (
	shm setting = "shm"
	tcp setting = "tcp"
	ucx setting = "ucx"
	// mixed is shm for two ranks that also hold an idle TCP connection to a third.
	mixed setting = "mixed"
	// shm8 is shm for 8 ranks on two cores.
	shm8 setting = "shm8"
	// twoByTwo has two ranks on each of tcp's hosts, with shared memory between them.
	twoByTwo setting = "2+2"
)

var allSettings = []setting{shm, tcp, ucx, mixed, shm8, twoByTwo}

// confined reports whether the setting has two hosts with one core each.
func (s setting) confined() bool { return s == tcp || s == twoByTwo }

// A placement says where the DPU worker runs. The zero value leaves it to gorun.
type placement string

const (
	// workerAuto is gorun's default, and so needs no flag.
	workerAuto   placement = "auto"
	workerLocal  placement = "local"
	workerOff    placement = "off"
	workerRemote placement = "remote"
)

// A jobKind is the shape of a job. Cases of one kind can run one after another in the same job.
type jobKind int

const (
	pairJob      jobKind = iota
	mixedJob             // a third rank stands by
	threadsJob           // MPI_THREAD_MULTIPLE, with more threads than cores
	crowdJob             // 8 ranks on 2 cores
	twoByTwoJob          // 2 ranks on each of 2 cores
	startupJob           // timed as a whole
	memoryJob            // fresh, so that no other case has left anything
	wordcountJob         // runs the example in place of gobench
)

func (k jobKind) ranks() int {
	switch k {
	case mixedJob:
		return 3
	case twoByTwoJob, startupJob, wordcountJob:
		return 4
	case crowdJob, memoryJob:
		return 8
	}
	return 2
}

// crowded reports whether the job has more to run than it may have cores.
func (k jobKind) crowded() bool { return k != pairJob && k != mixedJob }

// A metric is the figure that a row takes from a result.
type metric struct {
	unit report.Unit
	of   func(cases.Result) float64
}

var (
	latency   = metric{report.Time, func(r cases.Result) float64 { return r.Seconds / r.Ops }}
	elapsed   = metric{report.Time, func(r cases.Result) float64 { return r.Seconds }}
	rate      = metric{report.Rate, func(r cases.Result) float64 { return r.Ops / r.Seconds }}
	mebibytes = metric{report.Bandwidth, func(r cases.Result) float64 { return r.Ops / r.Seconds * (1 << 20) }}
	targetCPU = metric{report.Share, func(r cases.Result) float64 { return r.TargetCPU / r.Seconds }}
	workerCPU = metric{report.Share, func(r cases.Result) float64 { return r.WorkerCPU / r.Seconds }}
	allocs    = metric{of: func(r cases.Result) float64 { return r.Allocs / r.Ops }}
	resident  = metric{report.Bytes, func(r cases.Result) float64 { return r.Resident }}

	targetCost = metric{report.Time, func(r cases.Result) float64 { return r.TargetCPU / r.Ops }}
	jobCost    = metric{report.Time, func(r cases.Result) float64 { return (r.RanksCPU + r.WorkerCPU) / r.Ops }}
)

// A row is one line of a table.
type row struct {
	group, name string
	// aliases holds further names that pick the row, along with others.
	aliases   []string
	setting   setting
	placement placement
	kind      jobKind
	// shards is the number of the worker's threads, or 0 for its default.
	shards int
	// ours is gobench's case, and theirs the twin's alternatives for it.
	ours   string
	theirs []string
	// baseline, in a row without peers, is the work of ours that the row is measured against.
	baseline *row
	// windows says that the case is one-sided.
	windows bool
	// size is a sweep's size in bytes.
	size int
	// ucx is the library that both sides use in the ucx setting.
	ucx ucxLibrary
	// oneStep says that the case waits or computes for a time that scales with the turn, and measures a single step.
	oneStep bool
	// byDistance says that near and far cores are reported apart.
	byDistance bool

	metric metric
}

// where names the setting in a table.
func (r row) where() string { return strings.TrimSpace(string(r.setting) + " " + r.ucx.version) }

// tuning tells our job for the row from our others in the same setting.
func (r row) tuning() string {
	if r.shards > 0 {
		return fmt.Sprintf("%s with %d shard(s)", r.placement, r.shards)
	}
	return string(r.placement)
}

// The groups of rows, besides one for each sweep.
const (
	coreGroup        = "core"
	furtherGroup     = "further"
	mixedGroup       = "mixed"
	workersGroup     = "workers"
	requestGroup     = "request"
	kernelsGroup     = "kernels"
	residentGroup    = "resident"
	collectivesGroup = "collectives"
	reductionsGroup  = "reductions"
	threadsGroup     = "threads"
	haloGroup        = "halo"
	gupsGroup        = "gups"
	cgGroup          = "cg"
	wordcountGroup   = "wordcount"

	sweepPrefix = "sweep-"
	allSweeps   = "sweeps"
	allGroups   = "all"
)

// DefaultGroups is what runs when no case is named.
var DefaultGroups = []string{coreGroup, furtherGroup, mixedGroup, workersGroup, kernelsGroup, residentGroup, requestGroup, reductionsGroup}

// Groups lists the names that stand for several rows.
func Groups() (names []string) {
	for _, r := range allRows() {
		names = append(names, r.group)
	}
	return append(slices.Compact(names), allSweeps, allGroups)
}

// alternatives lists the twin's cases that do the same work as the one that they are named after.
var alternatives = map[string][]string{
	"get":      {"get-local"},
	"fetchadd": {"fetchadd-local"},
	"scatter":  {"scatter-indexed"},
	"threads":  {"threads-comms"},
}

var oneSided = []string{"put", "get", "fetchadd", "busy", "append", "append-batched", "scatter"}

// offloaded lists the rows whose work a worker can take from the target rank.
var offloaded = []string{"append", "append-batched", "scatter"}

// contest returns the row for a case, NAME or NAME:NUMBER, that the peers run too.
func contest(group, spec string, s setting, k jobKind, m metric) row {
	name, _, _ := strings.Cut(spec, ":")
	r := row{
		group: group, name: spec, setting: s, kind: k, ours: spec, theirs: []string{spec},
		windows: slices.Contains(oneSided, name), oneStep: name == "busy" || name == "idle",
		byDistance: name == "bandwidth" && s != tcp, metric: m,
	}
	for _, other := range alternatives[name] {
		r.theirs = append(r.theirs, other+spec[len(name):])
	}
	return r
}

func allRows() []row {
	return slices.Concat(coreRows(), furtherRows(), mixedRows(), workerRows(), shardRows(), kernelRows(), residentRows(),
		requestRows(), reductionRows(), collectiveRows(), threadRows(), haloRows(), applicationRows(), cgRows(), sweepRows())
}

func coreRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		add := func(name string, m metric) *row {
			rows = append(rows, contest(coreGroup, name, s, pairJob, m))
			return &rows[len(rows)-1]
		}
		add("pingpong", latency)
		add("msgrate", rate)
		add("bandwidth", mebibytes)
		add("allreduce", latency)
		add("put", latency)
		add("get", latency)
		add("fetchadd", latency)
		add("append", rate)
		add("append-batched", rate).ours = "append"
		add("scatter", rate)
		add("busy", elapsed)
		add("idle", targetCPU)
	}
	return rows
}

func furtherRows() []row {
	return []row{
		contest(furtherGroup, "pingpong", ucx, pairJob, latency),
		contest(furtherGroup, "msgrate", ucx, pairJob, rate),
		contest(furtherGroup, "bandwidth", ucx, pairJob, mebibytes),
		contest(furtherGroup, "iallreduce", shm, pairJob, latency),
		contest(furtherGroup, "iallreduce", tcp, pairJob, latency),
		contest(furtherGroup, "startup", shm, startupJob, elapsed),
		contest(furtherGroup, "memory", shm, memoryJob, resident),
	}
}

func mixedRows() []row {
	peers := contest(mixedGroup, "mixed", mixed, mixedJob, latency)
	peers.name = "pingpong"
	own := peers
	own.name, own.theirs, own.baseline = "pingpong-own", nil, &row{setting: shm, ours: "pingpong"}
	return []row{peers, own}
}

func workerRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		for _, name := range []string{"append", "scatter"} {
			local := row{group: workersGroup, name: name + "-local", setting: s, placement: workerLocal, ours: name, metric: rate}
			rows = append(rows, local)
			for _, p := range []placement{workerAuto, workerOff, workerRemote} {
				r := local
				r.name, r.placement, r.baseline = name+"-"+string(p), p, &local
				if p != workerRemote || s == tcp {
					rows = append(rows, r)
				}
			}
		}
	}
	return rows
}

func shardRows() []row {
	one := row{group: workersGroup, name: "shards", setting: shm, placement: workerLocal, shards: 1, ours: "shards", metric: rate}
	two := one
	two.shards, two.baseline = 2, &one
	return []row{two}
}

func kernelRows() []row {
	kernel := func(name string, s setting) row {
		byHand := &row{setting: s, ours: strings.TrimSuffix(name, "-plain") + "-alltoallv"}
		return row{group: kernelsGroup, name: name, setting: s, ours: name, baseline: byHand, metric: jobCost}
	}
	return []row{
		kernel("histogram", shm), kernel("pagerank", shm), kernel("kmer", shm), kernel("hashtable", shm), kernel("hashtable-plain", shm),
		kernel("histogram", tcp), kernel("gather", tcp), kernel("hashtable", tcp), kernel("hashtable-plain", tcp),
	}
}

func residentRows() []row {
	byHand := &row{group: residentGroup, setting: tcp, ours: "resident-alltoallv"}
	return []row{{
		group: residentGroup, name: "resident", setting: tcp, placement: workerRemote, ours: "resident", baseline: byHand, metric: targetCost,
	}}
}

func requestRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		rows = append(rows, row{group: requestGroup, name: "request", setting: s, ours: "request", metric: latency})
	}
	return rows
}

func threadRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		rows = append(rows,
			contest(threadsGroup, "threads:1", s, threadsJob, rate),
			contest(threadsGroup, "threads:4", s, threadsJob, rate),
			contest(threadsGroup, "threads:64", s, threadsJob, rate))
	}
	return rows
}

func haloRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		for _, name := range []string{"halo-faces", "halo-corners", "halo-open"} {
			rows = append(rows, contest(haloGroup, name, s, pairJob, latency))
		}
	}
	return rows
}

func applicationRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		gups := contest(gupsGroup, "gups", s, pairJob, rate)
		local := gups
		local.name, local.placement = "gups-local", workerLocal
		rows = append(rows, gups, local)
	}
	for _, spec := range []string{"wordcount:1", "wordcount:10"} {
		rows = append(rows, row{group: wordcountGroup, name: spec, setting: shm, kind: wordcountJob, ours: spec, metric: elapsed})
	}
	return rows
}

func sweepRows() (rows []row) {
	for _, name := range []string{"pingpong", "put", "get", "allreduce"} {
		for _, s := range []setting{shm, tcp} {
			for size := 1; size <= 16<<20; size *= 2 {
				r := contest(sweepPrefix+name, name+":"+strconv.Itoa(size), s, pairJob, latency)
				r.size = size
				rows = append(rows, r)
			}
		}
	}
	return rows
}

func (r row) answersTo(name string) bool {
	return name == r.name || name == r.group || slices.Contains(r.aliases, name) || name == allGroups || name == allSweeps && r.size > 0
}

// selectRows returns the rows with the given names or groups, in the given settings.
func selectRows(names, inSettings []string) ([]row, error) {
	if len(names) == 0 {
		names = DefaultGroups
	}
	rows := allRows()
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.answersTo(name) }) {
			return nil, fmt.Errorf("unknown case %q: want a row such as pingpong or put:4096, or one of %s", name, strings.Join(Groups(), ", "))
		}
	}
	for _, s := range inSettings {
		if !slices.Contains(allSettings, setting(s)) {
			return nil, fmt.Errorf("unknown setting %q: want shm, tcp, ucx, mixed, shm8 or 2+2", s)
		}
	}
	rows = slices.DeleteFunc(rows, func(r row) bool {
		return !slices.ContainsFunc(names, r.answersTo) || len(inSettings) > 0 && !slices.Contains(inSettings, string(r.setting))
	})
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s has no row in %s", strings.Join(names, ","), strings.Join(inSettings, ","))
	}
	return rows, nil
}

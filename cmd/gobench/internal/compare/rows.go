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
)

var allSettings = []setting{shm, tcp, ucx}

// A placement says where the DPU worker runs. The zero value leaves it to gorun.
type placement string

const (
	workerLocal  placement = "local"
	workerOff    placement = "off"
	workerRemote placement = "remote"
)

// A jobKind is the shape of a job. Cases of one kind can run one after another in the same job.
type jobKind int

const (
	pairJob      jobKind = iota
	sweepJob             // measures for an eighth of the time
	threadsJob           // MPI_THREAD_MULTIPLE, with more threads than cores
	crowdJob             // 8 ranks on 2 cores
	startupJob           // timed as a whole
	memoryJob            // fresh, so that no other case has left anything
	wordcountJob         // runs the example in place of gobench
)

func (k jobKind) ranks() int {
	switch k {
	case startupJob, wordcountJob:
		return 4
	case crowdJob, memoryJob:
		return 8
	}
	return 2
}

// crowded reports whether the job has more to run than it may have cores.
func (k jobKind) crowded() bool { return k == threadsJob || k.ranks() > 2 }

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
	resident  = metric{report.Bytes, func(r cases.Result) float64 { return r.Resident }}
)

// A row is one line of a table.
type row struct {
	group, name string
	setting     setting
	placement   placement
	kind        jobKind
	// ours is gobench's case, and theirs the twin's alternatives for it.
	ours   string
	theirs []string
	// windows says that the case is one-sided.
	windows bool
	// size is a sweep's size in bytes.
	size int

	metric        metric
	target, limit float64
}

// The groups of rows, besides one for each sweep.
const (
	coreGroup      = "core"
	furtherGroup   = "further"
	workersGroup   = "workers"
	threadsGroup   = "threads"
	gupsGroup      = "gups"
	wordcountGroup = "wordcount"

	sweepPrefix = "sweep-"
	allSweeps   = "sweeps"
	allGroups   = "all"
)

// DefaultGroups is what runs when no case is named.
var DefaultGroups = []string{coreGroup, furtherGroup, workersGroup}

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

// contest returns the row for a case, NAME or NAME:NUMBER, that the peers run too.
func contest(group, spec string, s setting, k jobKind, m metric, target float64) row {
	name, _, _ := strings.Cut(spec, ":")
	r := row{
		group: group, name: spec, setting: s, kind: k, ours: spec, theirs: []string{spec},
		windows: slices.Contains(oneSided, name), metric: m, target: target,
	}
	for _, other := range alternatives[name] {
		r.theirs = append(r.theirs, other+spec[len(name):])
	}
	return r
}

func allRows() []row {
	return slices.Concat(coreRows(), furtherRows(), workerRows(), threadRows(), applicationRows(), sweepRows())
}

func coreRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		add := func(name string, m metric, shmTarget, tcpTarget float64) *row {
			rows = append(rows, contest(coreGroup, name, s, pairJob, m, map[setting]float64{shm: shmTarget, tcp: tcpTarget}[s]))
			return &rows[len(rows)-1]
		}
		add("pingpong", latency, 1, 1.1)
		add("msgrate", rate, 1.2, 10)
		add("bandwidth", mebibytes, 1.2, 1)
		add("allreduce", latency, 1, 1.1)
		add("put", latency, 1.2, 1.1)
		add("get", latency, 1.2, 1.1)
		add("fetchadd", latency, 1.2, 1.1)
		add("append", rate, 3, 400)
		add("append-batched", rate, 0.4, 1).ours = "append"
		add("scatter", rate, 1.2, 1.3)
		add("busy", elapsed, 0, 200)
		add("idle", targetCPU, 50, 50)
	}
	return rows
}

func furtherRows() []row {
	crowd := contest(furtherGroup, "allreduce", shm, crowdJob, latency, 1)
	crowd.name = "allreduce-8"
	memory := contest(furtherGroup, "memory", shm, memoryJob, resident, 0)
	memory.limit = 20 << 20
	return []row{
		contest(furtherGroup, "pingpong", ucx, pairJob, latency, 0.5),
		contest(furtherGroup, "msgrate", ucx, pairJob, rate, 0.6),
		contest(furtherGroup, "bandwidth", ucx, pairJob, mebibytes, 0.95),
		contest(furtherGroup, "startup", shm, startupJob, elapsed, 4),
		crowd, memory,
	}
}

// workerRows are measured against the row with the local worker, which comes first.
func workerRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		for _, name := range []string{"append", "scatter"} {
			for _, p := range []placement{workerLocal, workerOff, workerRemote} {
				r := row{group: workersGroup, name: name + "-" + string(p), setting: s, placement: p, ours: name, metric: rate}
				if p == workerRemote && name == "append" {
					r.target = 1.0 / 3
				}
				if p != workerRemote || s == tcp {
					rows = append(rows, r)
				}
			}
		}
	}
	return rows
}

func threadRows() (rows []row) {
	for _, s := range []setting{shm, tcp} {
		rows = append(rows,
			contest(threadsGroup, "threads:1", s, threadsJob, rate, 0),
			contest(threadsGroup, "threads:4", s, threadsJob, rate, 1.5),
			contest(threadsGroup, "threads:64", s, threadsJob, rate, 0))
	}
	return rows
}

func applicationRows() []row {
	rows := []row{contest(gupsGroup, "gups", shm, pairJob, rate, 1), contest(gupsGroup, "gups", tcp, pairJob, rate, 1)}
	for _, spec := range []string{"wordcount:1", "wordcount:10"} {
		rows = append(rows, row{group: wordcountGroup, name: spec, setting: shm, kind: wordcountJob, ours: spec, metric: elapsed})
	}
	return rows
}

func sweepRows() (rows []row) {
	for _, name := range []string{"pingpong", "put", "get", "allreduce"} {
		for _, s := range []setting{shm, tcp} {
			for size := 1; size <= 16<<20; size *= 2 {
				r := contest(sweepPrefix+name, name+":"+strconv.Itoa(size), s, sweepJob, latency, 0.8)
				r.size = size
				rows = append(rows, r)
			}
		}
	}
	return rows
}

func (r row) answersTo(name string) bool {
	return name == r.name || name == r.group || name == allGroups || name == allSweeps && r.size > 0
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
			return nil, fmt.Errorf("unknown setting %q: want shm, tcp or ucx", s)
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

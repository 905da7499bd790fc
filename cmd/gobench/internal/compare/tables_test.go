package compare

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
)

// timed returns a pair in which one operation took each side the given seconds.
func timed(round int, ours, theirs float64, trips ...time.Duration) pair {
	return pair{round: round, trips: trips, results: [2]cases.Result{
		{Ops: 1, Seconds: ours, TargetCPU: ours / 100, WorkerCPU: ours / 2, Workers: 1, Allocs: 2},
		{Ops: 1, Seconds: theirs, TargetCPU: theirs},
	}}
}

// measured returns the line of a row, with the last of the peer's alternatives as its rival.
func measured(t *testing.T, name string, s setting, pairs ...pair) *line {
	t.Helper()
	rows, err := selectRows([]string{name}, []string{string(s)})
	require.NoError(t, err)
	l := &line{row: rows[0], ours: &entry{spec: rows[0].ours}, rival: &entry{way: &way{who: "peer", tuning: "way"}}, pairs: pairs}
	for _, spec := range l.theirs {
		l.rival.spec = spec
	}
	return l
}

func TestARoundIsOneSample(t *testing.T) {
	// The rounds' ratios are 1, 2 and 4, however slow the machine was in each pair.
	l := measured(t, "get", tcp, timed(0, 1, 2), timed(0, 16, 8), timed(1, 4, 8), timed(2, 4, 16))
	assert.Equal(t, [][]string{{"get", "tcp", "4 s", "8 s", "2.00× (0.36–11.2)", "peer, way, get-local", "2.00"}},
		new(session).peerTable([]*line{l}).Rows)
}

func TestBandwidthIsReportedForEachDistance(t *testing.T) {
	ratios := func(lines ...*line) (cells []string) {
		s := &session{cores: findDistances(lines)}
		for _, row := range s.peerTable(lines).Rows {
			cells = append(cells, row[0]+": "+row[4])
		}
		return cells
	}
	near, far, moved := timed(0, 1, 2, 90, 100, 130), timed(0, 8, 2, 400, 380, 420), timed(0, 1, 32, 100, 100, 400)
	assert.Equal(t, []string{"bandwidth, near cores: 2.00×", "bandwidth, far cores: 0.25×", "pingpong: 0.71×"},
		ratios(measured(t, "bandwidth", shm, near, far, moved), measured(t, "pingpong", shm, near, far)))
	assert.Equal(t, []string{"bandwidth: 4.00×"}, ratios(measured(t, "bandwidth", shm, near, timed(0, 1, 8, 150, 140, 160))), "one class")
	assert.Equal(t, []string{"bandwidth: 2.00×"}, ratios(measured(t, "bandwidth", shm, timed(0, 1, 2, 0, 0, 0))), "no probe")
}

func TestWorkerTable(t *testing.T) {
	auto := func(workers float64) *line {
		p := timed(0, 1e-7, 1e-7)
		p.results[ourSide].WorkerCPU, p.results[ourSide].Workers = 0, workers
		return measured(t, "scatter-auto", shm, p)
	}
	assert.Equal(t, [][]string{
		{"append", "tcp", "remote", "2.5 M/s", "1 %", "4 ns", "50 %", "0.25×"},
		{"scatter", "shm", "auto", "10 M/s", "1 %", "1 ns", "0 %", "1.00×"},
		{"scatter", "shm", "auto", "10 M/s", "1 %", "1 ns", "–", "1.00×"},
	}, workerTable([]*line{measured(t, "append-remote", tcp, timed(0, 4e-7, 1e-7)), auto(1), auto(0)}).Rows)
}

func TestTargetTable(t *testing.T) {
	alone := measured(t, "scatter", shm, timed(0, 4e-7, 0))
	alone.rival = nil
	assert.Equal(t, [][]string{{"append", "tcp", "4 ns", "100 ns"}, {"scatter", "shm", "4 ns", "–"}},
		targetTable([]*line{measured(t, "append", tcp, timed(0, 4e-7, 1e-7)), alone}).Rows)
}

func TestShardTable(t *testing.T) {
	p := timed(0, 1e-7, 2e-7)
	p.results[rivalSide].WorkerCPU, p.results[rivalSide].Workers = 2e-7, 1
	assert.Equal(t, [][]string{{"shards", "shm", "10 M/s", "5 M/s", "2.00×", "50 %", "100 %"}},
		shardTable([]*line{measured(t, "shards", shm, p)}).Rows)
}

func TestKernelTableDividesOurCPUTimeByAlltoallvs(t *testing.T) {
	costs := func(round int, worker float64) pair {
		return pair{round: round, results: [2]cases.Result{
			{Ops: 2, Seconds: 1, RanksCPU: 2, WorkerCPU: worker}, {Ops: 4, Seconds: 9, RanksCPU: 4},
		}}
	}
	assert.Equal(t, [][]string{
		{"kmer", "shm", "2 s", "1 s", "2.00× (0.36–11.2)", "0.00"},
		{"gather", "tcp", "4 s", "1 s", "4.00×", "0.00"},
	}, kernelTable([]*line{
		measured(t, "kmer", shm, costs(0, 0), costs(1, 2), costs(2, 6)), measured(t, "gather", tcp, costs(0, 6)),
	}).Rows)
}

func TestAUsersReductionIsACostAgainstTheBuiltInOfItsSize(t *testing.T) {
	l := measured(t, "allreduce-slices:64KiB", shm, timed(0, 3, 2))
	assert.Equal(t, []string{"allreduce-slices:65536", "allreduce:65536"}, []string{l.ours.spec, l.baseline.ours})
	assert.Equal(t, [][]string{{"allreduce-slices:64KiB", "shm", "3 s", "2 s", "1.50×", "2.00"}}, reductionTable([]*line{l}).Rows)
}

func TestRatioSummary(t *testing.T) {
	lines := []*line{
		measured(t, "barrier", shm, timed(0, 1, 8)), measured(t, "bcast:4MiB", shm8, timed(0, 2, 1)), measured(t, "bcast:8B", shm, timed(0, 1, 2)),
	}
	assert.Equal(t, "\nMedian ratio of 3 row(s): 2.00×. Lowest: 0.50×, for bcast:4MiB on shm8.\n", ratioSummary(lines))
	lines[0].pairs = nil
	assert.Equal(t, "\nMedian ratio of 2 row(s): 1.25×. Lowest: 0.50×, for bcast:4MiB on shm8. 1 more row(s) have no ratio.\n", ratioSummary(lines))
	assert.Empty(t, ratioSummary(lines[:1]))
}

func TestRequestTable(t *testing.T) {
	assert.Equal(t, [][]string{{"request", "tcp", "50 µs", "2.00"}}, requestTable([]*line{measured(t, "request", tcp, timed(0, 5e-5, 0))}).Rows)
}

func TestSweepTableNamesTheLowestRatioOrAFailure(t *testing.T) {
	hung := measured(t, "get:2", shm)
	hung.ours.failures = []failure{{hung: true}}
	assert.Equal(t, [][]string{
		{"put", "shm", "0.25×", "1 KiB", "peer, way", ""},
		{"get", "shm", "hung", "2 B", "–", ""},
	}, sweepTable(findSweeps([]*line{
		measured(t, "put:1", shm, timed(0, 4, 2)), measured(t, "put:1024", shm, timed(0, 8, 2)), measured(t, "put:2048", shm, timed(0, 1, 2)),
		measured(t, "get:1", shm, timed(0, 4, 2)), hung,
	})).Rows)
}

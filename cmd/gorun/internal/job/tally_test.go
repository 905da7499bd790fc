package job

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/trace"
)

func appends(how string) []trace.StatsRow {
	return []trace.StatsRow{{Transport: "sm", Op: "append", How: how, Count: trace.Count{Ops: 1, Bytes: 8}}}
}

func TestStatsSayWhyAJobIsSlow(t *testing.T) {
	const ms, mib = time.Millisecond, 1 << 20
	all := tally{traffic: traffic{ranks: 8}}
	all.addRank(0, trace.Stats{
		Issued: appends("by origin"), Buffer: trace.Fill{Limit: mib},
		Stalls: []trace.Stall{{On: 1, Worker: 3 * ms}, {On: 2, Consumer: 1234567 * time.Microsecond}, {On: 3}},
		Queues: trace.QueueLoad{Unread: trace.Fill{Peak: 512, Limit: 4 * mib}, Emitted: trace.Fill{Limit: mib}, Consuming: ms},
	})
	all.addRank(2, trace.Stats{
		Stalls: []trace.Stall{{On: 2, Consumer: time.Second, Worker: 5 * ms}}, Buffer: trace.Fill{Peak: mib, Limit: 8 * mib},
		Queues: trace.QueueLoad{Unread: trace.Fill{Peak: 4 * mib, Limit: 4 * mib}, Emitted: trace.Fill{Peak: 64, Limit: mib}, Consuming: 2 * time.Second},
	})
	b := &host{Host: hostfile.Host{Name: "b"}, ranks: []proto.Rank{{Rank: 1}, {Rank: 4}, {Rank: 5}, {Rank: 7}}}
	all.addWorker(b, trace.Stats{Executed: appends(""), Buffer: trace.Fill{Peak: 32 * mib, Limit: 64 * mib}, Shards: []trace.Shard{
		{Ranks: []int{0, 99}, Busy: ms, Lifetime: 10 * ms}, {Ranks: []int{1, 2, 3}, Busy: 9 * ms, Lifetime: 10 * ms},
	}})
	assert.Equal(t, `gorun: issued by the ranks
  transport  operation  how        operations  bytes
  sm         append     by origin  1           8
gorun: executed by the worker on b
  transport  operation  operations  bytes
  sm         append     1           8
gorun: the workers' threads
  host  thread  busy  serves ranks
  b     1       90%   4-5,7
  b     0       10%   1
gorun: time that origins were blocked
  on rank  by its consumer  by its worker  origins
  2        2.23s            5ms            2
  1        0s               3ms            1
gorun: queues at their fullest
  rank  unread        emitted      consumer ran
  2     4MiB of 4MiB  64B of 1MiB  2s
  0     512B of 4MiB  -            1ms
gorun: the workers' buffers at their fullest
  worker     held
  on b       32MiB of 64MiB
  in rank 2  1MiB of 8MiB
`, all.String())
}

func TestALargeJobsStatsShowOnlyTheWorst(t *testing.T) {
	const ranks, slow = 1000, 617
	all := tally{traffic: traffic{ranks: ranks}}
	for rank := range ranks {
		report := trace.Stats{
			Executed: appends(""), Buffer: trace.Fill{Peak: 1 + rank, Limit: ranks},
			Stalls: []trace.Stall{{On: slow, Consumer: time.Second}, {On: (slow + 1 + rank%100) % ranks, Worker: time.Millisecond}},
			Queues: trace.QueueLoad{Unread: trace.Fill{Peak: 100, Limit: 100}, Consuming: time.Millisecond},
		}
		if rank == slow {
			report.Queues.Consuming = time.Second
		}
		all.addRank(rank, report)
	}
	text := all.String()
	assert.Regexp(t, `executed by the workers in the ranks\n.*\n +sm +append +1000 +8000\n`, text)
	assert.Regexp(t, `blocked \(the top 8 of 101\)\n.*\n +617 +16m40s +0s +1000\n +618 +0s +10ms +10\n`, text)
	assert.Regexp(t, `queues .* \(the top 8 of 1000\)\n.*\n +617 +100B of 100B +- +1s\n +0 `, text)
	assert.Regexp(t, `buffers .* \(the top 8 of 1000\)\n.*\n +in rank 999 `, text)
	assert.Equal(t, 3+3*(2+worstRows), strings.Count(text, "\n"))
}

package job

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/internal/trace"
)

const (
	// worstRows bounds the tables of stalls, queues and buffers. threadRows is enough for a large host's worker.
	worstRows  = 8
	threadRows = 128
)

// A load keeps the counters that say why a job is slow. Only stalls grows with the job, by one entry a rank.
type load struct {
	stalls  map[int]stall
	threads ranking[thread]
	queues  ranking[queueLoad]
	buffers ranking[buffer]
}

// A stall is the time that all origins have waited for one rank.
type stall struct {
	trace.Stall
	origins int
}

func (s stall) Compare(t stall) int {
	return cmp.Or(cmp.Compare(t.Consumer+t.Worker, s.Consumer+s.Worker), s.On-t.On)
}

// A thread is a worker's shard, with its ranks by their numbers in the world.
type thread struct {
	trace.Shard
	host   *host
	number int
}

func (t thread) Compare(u thread) int {
	return cmp.Or(cmp.Compare(u.Percent(), t.Percent()), t.host.index-u.host.index, t.number-u.number)
}

type queueLoad struct {
	trace.QueueLoad
	rank int
}

// Compare goes by whole percents, so that among full queues the slowest consumer comes first.
func (q queueLoad) Compare(r queueLoad) int {
	return cmp.Or(r.fullest()-q.fullest(), cmp.Compare(r.Consuming, q.Consuming), q.rank-r.rank)
}

func (q queueLoad) fullest() int { return max(percent(q.Unread), percent(q.Emitted)) }

type buffer struct {
	trace.Fill
	// worker says where the worker is, and order is the first rank that it serves.
	worker string
	order  int
}

func (b buffer) Compare(c buffer) int {
	return cmp.Or(percent(c.Fill)-percent(b.Fill), cmp.Compare(c.Peak, b.Peak), b.order-c.order)
}

func (l *load) addRank(rank int, report trace.Stats) {
	for _, s := range report.Stalls {
		if s.Consumer+s.Worker > 0 {
			if l.stalls == nil {
				l.stalls = map[int]stall{}
			}
			sum := l.stalls[s.On]
			l.stalls[s.On] = stall{trace.Stall{On: s.On, Consumer: sum.Consumer + s.Consumer, Worker: sum.Worker + s.Worker}, sum.origins + 1}
		}
	}
	if report.Queues != (trace.QueueLoad{}) {
		l.queues.add(queueLoad{report.Queues, rank}, worstRows)
	}
	if report.Buffer.Peak > 0 {
		l.buffers.add(buffer{report.Buffer, fmt.Sprint("in rank ", rank), rank}, worstRows)
	}
}

func (l *load) addWorker(h *host, report trace.Stats) {
	for i, s := range report.Shards {
		local := s.Ranks
		s.Ranks = nil
		for _, rank := range local {
			if uint(rank) < uint(len(h.ranks)) { // the report may come from a service
				s.Ranks = append(s.Ranks, h.ranks[rank].Rank)
			}
		}
		l.threads.add(thread{s, h, i}, threadRows)
	}
	if report.Buffer.Peak > 0 {
		l.buffers.add(buffer{report.Buffer, "on " + h.Name, h.ranks[0].Rank}, worstRows)
	}
}

// print writes tables whose columns are separated by tabs.
func (l *load) print(w io.Writer) {
	l.threads.print(w, "the workers' threads", "host\tthread\tbusy\tserves ranks", func(t thread) string {
		return fmt.Sprintf("%s\t%d\t%.0f%%\t%s", t.host.Name, t.number, t.Percent(), trace.Ranges(t.Ranks))
	})
	var stalls ranking[stall]
	for _, s := range l.stalls {
		stalls.add(s, worstRows)
	}
	stalls.print(w, "time that origins were blocked", "on rank\tby its consumer\tby its worker\torigins", func(s stall) string {
		return fmt.Sprintf("%d\t%v\t%v\t%d", s.On, rounded(s.Consumer), rounded(s.Worker), s.origins)
	})
	l.queues.print(w, "queues at their fullest", "rank\tunread\temitted\tconsumer ran", func(q queueLoad) string {
		return fmt.Sprintf("%d\t%s\t%s\t%v", q.rank, fill(q.Unread), fill(q.Emitted), rounded(q.Consuming))
	})
	l.buffers.print(w, "the workers' buffers at their fullest", "worker\theld", func(b buffer) string {
		return b.worker + "\t" + fill(b.Fill)
	})
}

func percent(f trace.Fill) int { return int(100 * float64(f.Peak) / float64(max(f.Limit, 1))) }

func fill(f trace.Fill) string {
	if f.Peak == 0 {
		return "-"
	}
	return briefBytes(int64(f.Peak)) + " of " + briefBytes(int64(f.Limit))
}

// rounded keeps three digits.
func rounded(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

// A ranking keeps the worst rows of a table. Those compare as the least.
type ranking[T interface{ Compare(T) int }] struct {
	rows []T
	all  int
}

func (r *ranking[T]) add(row T, limit int) {
	r.all++
	at, _ := slices.BinarySearchFunc(r.rows, row, T.Compare)
	r.rows = slices.Insert(r.rows, at, row)[:min(r.all, limit)]
}

func (r *ranking[T]) print(w io.Writer, title, columns string, format func(T) string) {
	if r.all == 0 {
		return
	}
	if r.all > len(r.rows) {
		title += fmt.Sprintf(" (the top %d of %d)", len(r.rows), r.all)
	}
	fmt.Fprintf(w, "gorun: %s\n  %s\n", title, columns)
	for _, row := range r.rows {
		fmt.Fprintf(w, "  %s\n", format(row))
	}
}

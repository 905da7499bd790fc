package main

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// A cost is what an operation has cost one process.
type cost struct{ messages, bytes, connections, memory int }

// raise makes each of c's counts at least other's.
func (c *cost) raise(other cost) {
	*c = cost{max(c.messages, other.messages), max(c.bytes, other.bytes), max(c.connections, other.connections), max(c.memory, other.memory)}
}

// A row is what an operation has cost the job.
type row struct {
	name string
	// rank and worker have the most of any.
	rank, worker cost
	// shared is the most shared memory of any host.
	shared int
	// heap is the live heap afterwards, and allocated all that was allocated meanwhile, both divided by the ranks.
	heap, allocated int
	took            time.Duration
}

func (j *job) measure(ctx context.Context, op operation) (r row, err error) {
	if op.before != nil {
		if err := j.everywhere(ctx, op.before); err != nil {
			return r, err
		}
	}
	for _, n := range j.network.nodes {
		n.traffic()
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	if err := j.everywhere(ctx, op.run); err != nil {
		return r, err
	}
	r.name, r.took = op.name, time.Since(start)
	runtime.GC()
	runtime.GC() // a sync.Pool outlasts one
	runtime.ReadMemStats(&after)
	r.heap, r.allocated = int(after.HeapAlloc)/j.ranks, int(after.TotalAlloc-before.TotalAlloc)/j.ranks
	if err = j.survey(&r); err == nil && op.after != nil {
		err = j.everywhere(ctx, op.after)
		runtime.GC() // which unmaps what has been closed
	}
	return r, err
}

// survey fills in the costs of the processes and hosts.
func (j *job) survey(r *row) error {
	segments, err := readSegments()
	if err != nil {
		return err
	}
	hosts := make([]row, j.hosts)
	var surveyors sync.WaitGroup
	for first, n := 0, runtime.GOMAXPROCS(0); first < n; first++ {
		surveyors.Go(func() {
			for host := first; host < j.hosts; host += n {
				hosts[host] = j.surveyHost(host, newWalker(segments))
			}
		})
	}
	surveyors.Wait()
	for _, h := range hosts {
		r.rank.raise(h.rank)
		r.worker.raise(h.worker)
		r.shared = max(r.shared, h.shared)
	}
	return nil
}

func (j *job) surveyHost(host int, w *walker) (r row) {
	costOf := func(id int, roots ...any) cost {
		n := j.network.nodes[id]
		c := n.traffic()
		n.whileStill(func() { c.memory = w.reachable(roots...) })
		return c
	}
	for _, m := range j.members[j.first(host):j.first(host+1)] {
		r.rank.raise(costOf(m.id, m.world, m.part, m.survivors, m.window, m.queue))
	}
	r.worker = costOf(j.ranks+host, j.workers[host])
	r.shared = w.shared()
	return r
}

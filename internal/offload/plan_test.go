package offload

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestTheNumberOfThreads(t *testing.T) {
	const threads, ports = settings.DPUThreads, settings.TCPPorts
	for name, c := range map[string]struct {
		Spec
		cpus, want int
	}{
		"the CPUs":                  {Spec{}, 3, 3},
		"no more than the ranks":    {Spec{}, 16, 4},
		"auto":                      {Spec{Settings: settings.Values{threads: "auto"}}, 3, 3},
		"the launcher's default":    {Spec{DefaultThreads: 2}, 16, 2},
		"the setting":               {Spec{DefaultThreads: 1, Settings: settings.Values{threads: "3"}}, 2, 3},
		"a setting above the ranks": {Spec{Settings: settings.Values{threads: "99"}}, 2, 4},
		"the ports that are left":   {Spec{Settings: settings.Values{ports: "20000-20005"}}, 16, 2},
		"no ports left":             {Spec{Settings: settings.Values{ports: "20000"}}, 16, 1},
		"a service's own ports":     {Spec{Remote: true, Settings: settings.Values{ports: "20000-20002"}}, 16, 3},
		"a setting, whatever ports": {Spec{Settings: settings.Values{ports: "20000-20004", threads: "3"}}, 16, 3},
	} {
		c.Ranks, c.LocalSize = 8, 4
		got, err := c.threads(c.cpus)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
	for _, bad := range []string{"0", "-1", "many", "1.5"} {
		_, err := StartStandalone(Spec{Ranks: 1, LocalSize: 1, Settings: settings.Values{threads: bad}})
		assert.EqualError(t, err, `GORUN_DPU_THREADS="`+bad+`": want a number, 1 or more, or auto`)
	}
	_, err := StartStandalone(Spec{Ranks: maxRanks, LocalSize: 256, Settings: settings.Values{threads: "256"}})
	assert.ErrorContains(t, err, "cannot number 256 threads")
}

func TestThreadsNeedDescriptors(t *testing.T) {
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	lower := limit
	lower.Cur = 1000
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &lower))
	defer func() { assert.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()

	spec := Spec{Ranks: 256, LocalSize: 128, Remote: true}
	threads, err := spec.threads(16)
	require.NoError(t, err)
	assert.Equal(t, 3, threads)
	spec.Settings = settings.Values{settings.DPUThreads: "4"}
	threads, err = spec.threads(16)
	require.NoError(t, err)
	assert.Equal(t, 4, threads, "a chosen number needs no room for peers that may never call")
	spec.Settings, spec.Remote = settings.Values{settings.DPUThreads: "3"}, false
	_, err = spec.threads(16)
	assert.ErrorContains(t, err, "needs 1270 open files per process, and the limit is 1000: raise ulimit -n, or lower GORUN_DPU_THREADS")
}

func TestRanksAreAssignedByNode(t *testing.T) {
	a, b, c := []int{0, 1, 2, 3}, []int{4, 5, 6, 7}, []int{8, 9}
	nodes := [][]int{a, b, c}
	on := func(cpus ...int) (sets [][]int) {
		for _, cpu := range cpus {
			sets = append(sets, []int{cpu})
		}
		return sets
	}
	shard := func(cpus []int, ranks ...int) assignment { return assignment{ranks, cpus} }
	for name, c := range map[string]struct {
		rankCPUs, nodes [][]int
		want            []assignment
	}{
		"one node":             {on(0, 1, 2, 3, 4), nil, []assignment{shard(nil, 0, 1), shard(nil, 2, 3, 4)}},
		"an unbound rank":      {[][]int{{0}, {4}, nil}, nodes, []assignment{shard(nil, 0), shard(nil, 1, 2)}},
		"interleaved ranks":    {on(0, 4, 1, 5), nodes, []assignment{shard(a, 0, 2), shard(b, 1, 3)}},
		"all on one of three":  {on(4, 5), nodes, []assignment{shard(b, 0), shard(b, 1)}},
		"uneven nodes":         {on(0, 4, 5, 6, 7), nodes, []assignment{shard(a, 0), shard(b, 1, 2), shard(b, 3, 4)}},
		"a shard for each":     {on(0, 4, 5, 8), nodes, []assignment{shard(a, 0), shard(b, 1), shard(b, 2), shard(c, 3)}},
		"a rank on two nodes":  {[][]int{{0, 1}, {3, 4, 5}}, nodes, []assignment{shard(a, 0), shard(b, 1)}},
		"more nodes than them": {on(0, 4, 8, 1, 5, 9), nodes, []assignment{shard(nil, 0, 1, 3), shard(nil, 2, 4, 5)}},
	} {
		assert.Equal(t, c.want, assign(len(c.want), len(c.rankCPUs), c.rankCPUs, c.nodes), name)
	}
}

func TestEveryShardOfAJobHasItsOwnID(t *testing.T) {
	const ranks = 3
	seen := map[int]bool{0: true, 1: true, 2: true}
	for index := range ranks {
		for shard := range 4 {
			id := ShardID(ranks, index, shard)
			assert.False(t, seen[int(id)], id)
			assert.Equal(t, index, IndexOf(ranks, id))
			seen[int(id)] = true
		}
	}
}

func TestShardsFollowTheirRanksWhereNoCPUIsIdle(t *testing.T) {
	followed := func(shards int, rankCPUs [][]int, cpus int) (sets [][]int) {
		plan := assign(shards, len(rankCPUs), nil, nil)
		followRanks(plan, rankCPUs, cpus)
		for _, a := range plan {
			sets = append(sets, a.cpus)
		}
		return sets
	}
	four := [][]int{{0}, {1}, {2}, {3}}
	assert.Equal(t, [][]int{{0, 1}, {2, 3}}, followed(2, four, 4))
	assert.Equal(t, [][]int{{0, 1}, {0, 1}}, followed(2, [][]int{{0}, {1}, {0}, {1}}, 2))
	assert.Equal(t, [][]int{nil, nil}, followed(2, four, 5), "a CPU is idle")
	assert.Equal(t, [][]int{nil}, followed(1, four, 4))
	assert.Equal(t, [][]int{nil, nil}, followed(2, make([][]int, 4), 4), "the ranks are not bound")
}

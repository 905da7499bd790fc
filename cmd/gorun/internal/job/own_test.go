package job

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/allocation"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
)

func resolveFrom(table map[string]string) resolver {
	return func(_ context.Context, _, name string) (addresses []netip.Addr, _ error) {
		for word := range strings.FieldsSeq(table[name]) {
			addresses = append(addresses, netip.MustParseAddr(word))
		}
		if addresses == nil {
			return nil, errors.New("no such host")
		}
		return addresses, nil
	}
}

func testIdentity() *identity {
	return &identity{
		hostname: "me", addresses: []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("fe80::1")},
		files: resolveFrom(map[string]string{"me.debian": "127.0.1.1", "me-ib": "10.0.0.1", "pretend": "127.0.0.2"}),
		dns: resolveFrom(map[string]string{
			"me.here": "::ffff:10.0.0.1", "me.there": "10.0.0.2", "alias": "10.0.0.1", "login": "10.0.0.1 10.0.0.2", "blocked": "127.0.53.53",
		}),
	}
}

func TestWhereHostsAre(t *testing.T) {
	// The second value is with --rsh.
	for name, want := range map[string][2]whereabouts{
		"localhost": {here, here}, "ME": {here, here}, "me.debian": {here, here}, "me.here": {here, here}, "me-ib": {here, here},
		"10.0.0.1": {here, here}, "fe80::1%eth0": {here, here},
		"alias":     {here, elsewhere},
		"127.0.0.2": {onLoopback, elsewhere}, "::1": {onLoopback, elsewhere}, "pretend": {onLoopback, elsewhere},
		"10.0.0.2": {}, "me.there": {}, "login": {}, "blocked": {}, "unknown": {}, "you@me": {},
	} {
		hosts, err := hostfile.ParseList(name)
		require.NoError(t, err)
		id := testIdentity()
		assert.Equal(t, want[:1], id.locate(hosts), name)
		id.customShell = true
		assert.Equal(t, want[1:], id.locate(hosts), name)
	}
	assert.Equal(t, []whereabouts{elsewhere}, testIdentity().locate([]hostfile.Host{{Name: localhost, Port: 2222}}))
}

func TestSlurmSaysWhichNodeThisIs(t *testing.T) {
	for self, want := range map[string][]whereabouts{"n1": {here, elsewhere, elsewhere}, "": {elsewhere, here, elsewhere}} {
		env := map[string]string{"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": "n1,me,alias", "SLURMD_NODENAME": self}
		id := testIdentity()
		var err error
		id.slurm, err = allocation.Slurm(func(name string) string { return env[name] })
		require.NoError(t, err)
		assert.Equal(t, want, id.locate([]hostfile.Host{{Name: "n1"}, {Name: "me"}, {Name: "alias"}}))
	}
}

func TestASilentNameServerCostsLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts, err := hostfile.ParseList("n[1-1000],me.here")
		require.NoError(t, err)
		id := testIdentity()
		var asked atomic.Int32
		answer := id.dns
		id.dns = func(ctx context.Context, network, name string) ([]netip.Addr, error) {
			if name != "me.here" && ctx.Err() == nil {
				asked.Add(1)
				<-ctx.Done()
			}
			return answer(ctx, network, name)
		}
		start := time.Now()
		assert.Equal(t, here, id.locate(hosts)[1000])
		assert.Equal(t, lookupTime, time.Since(start))
		assert.EqualValues(t, maxLookups, asked.Load())
	})
}

func TestThisMachineIsOneHostUnderAllItsNames(t *testing.T) {
	for line, want := range map[string]string{
		"-H me,b,10.0.0.1,localhost:2 x":    "[me b me me me]",
		"-H me,me-ib,b -N 2 x":              "[me me b b]",
		"-H me,me-ib,b -n 2 -map-by node x": "[me b]",
		"-H alias x : -H localhost y":       "[alias alias]",
		"-H me,127.0.0.1,127.0.0.2 x":       "[me 127.0.0.1 127.0.0.2]",
	} {
		o, err := parse(strings.Fields(line))
		require.NoError(t, err)
		l := &layout{options: o, byKey: map[string]*host{}}
		require.NoError(t, l.makePools(allocation.Process{}))
		require.NoError(t, l.findHosts(testIdentity()))
		byRank, err := l.place()
		require.NoError(t, err)
		var names []string
		for _, h := range byRank {
			names = append(names, h.Name)
			assert.Equal(t, h.Name != "b", h.local, line)
		}
		assert.Equal(t, want, fmt.Sprint(names), line)
	}
}

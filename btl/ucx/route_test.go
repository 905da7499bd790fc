//go:build ucx && cgo && linux

package ucx

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/btltest"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

func TestParseRoute(t *testing.T) {
	const (
		rc  = "#   lane[0]:  1:rc_verbs/rxe0:1.0 md[1]  -> md[1]/ib/sysdev[255] rma_bw#0 am am_bw#0\n"
		dc  = "#   lane[2]: 12:dc_mlx5/mlx5_1:1.1 md[5]  -> md[5]/ib/sysdev[255] seg 8256 rma_bw#1 amo#0\n"
		aux = "#   lane[1]:  2:ud_verbs/rxe0:1.0 md[1]  -> md[1]/ib/sysdev[255] keepalive wireup\n"
		ud  = "#   lane[0]:  1:ud_verbs/rxe0:1.0 md[1]  -> md[1]/ib/sysdev[255] seg 4294967295 am keepalive wireup\n"
		tcp = "#   lane[1]:  0:tcp/eth0.100.0 md[0]  -> md[0]/tcp/sysdev[255] seg 4294967295 rma_bw#0\n"
		gpu = "#   lane[3]:  7:cuda_ipc/cuda.0 md[4]  -> md[4]/cuda_ipc/sysdev[255] seg 0 rma_bw#1\n"
		put = "#        put[0]: 0..<short>..81..<bcopy>..16384..<zcopy>..(inf)\n"
	)
	for _, c := range []struct {
		printed      string
		newProtocols bool
		lanes        string
		native       abilities
	}{
		{rc + aux + put, false, "rc_verbs/rxe0:1", abilities{put: true, get: true}},
		{rc + aux, false, "rc_verbs/rxe0:1", abilities{}},
		{rc + aux + dc, true, "rc_verbs/rxe0:1 dc_mlx5/mlx5_1:1", abilities{true, true, true}},
		{ud + tcp, true, "ud_verbs/rxe0:1 tcp/eth0.100", abilities{}},
		{rc + tcp, true, "rc_verbs/rxe0:1 tcp/eth0.100", abilities{}},
		{rc + gpu, true, "rc_verbs/rxe0:1 cuda_ipc/cuda", abilities{put: true, get: true}},
		{"something else", true, "", abilities{}},
	} {
		r := parseRoute(c.printed, c.newProtocols)
		assert.Equal(t, c.lanes, strings.Join(distinct(r.resources, resource.String), " "))
		assert.Equal(t, c.native, r.abilities, c.printed)
	}
}

// checkNothingIsNative is for a pair without an RDMA lane.
func (p *pair) checkNothingIsNative(transport string) {
	_, err := p.b.Register(btl.Memory{Bytes: make([]byte, large), For: &p.a.peer})
	assert.ErrorIs(p, err, btl.ErrUnreachable)
	_, err = p.a.Resolve(p.b.peer, make([]byte, keySize))
	assert.ErrorIs(p, err, btl.ErrUnreachable)
	lanes, _ := p.conn(p.a, p.b).Lanes()
	require.NotEmpty(p, lanes)
	assert.Regexp(p, "^"+transport+"/", lanes[0].Name)
	assert.Contains(p, p.a.Describe()[0], lanes[0].Name)
}

func TestNothingIsNativeInSoftware(t *testing.T) {
	if testenv.InGuest() {
		return
	}
	t.Setenv(settings.UCXSoftwareRMA, "")
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		assert.Equal(t, btl.Caps{MaxMessage: maxMessage}, p.a.Caps())
		p.checkNothingIsNative("(tcp|posix|sysv)")
		btltest.Run(t, btltest.Registered(t, "ucx"))
	})
}

// That is how UCX connects a large job on a card without DC.
func TestNothingIsNativeOverVerbsDatagrams(t *testing.T) {
	testenv.Verbs(t)
	a := newProcess(t, 0)
	t.Setenv("UCX_TLS", "ud_verbs")
	p := &pair{t, a, newProcess(t, 1)}
	assert.Equal(t, btl.Native, p.a.Caps().Put)
	assert.Equal(t, btl.Unsupported, p.b.Caps().Put)
	p.say(p.a, p.b, "hello")
	p.checkNothingIsNative("ud_verbs")
	p.close(p.b, p.a)
}

// testClaimsOverVerbs checks that what is called native needs nothing of the target.
func testClaimsOverVerbs(p *pair) {
	registration, r := p.offer(make([]byte, large))
	getter, gets := r.(btl.Getter)
	_, atomics := r.(btl.Atomicer)
	assert.Equal(p, []bool{version() < 116 || version() >= 119, false}, []bool{gets, atomics})
	caps := p.a.Caps()
	assert.Equal(p, []btl.Support{btl.Native, support(gets), support(atomics)}, []btl.Support{caps.Put, caps.Get, caps.Atomics})

	origin := &pair{p.T, p.a, p.a}
	for _, size := range []int{8, maxCopied, large} {
		require.NoError(p, origin.put(r, make([]byte, size)))
		if gets {
			require.NoError(p, origin.await(func(done btl.Completion) { getter.Get(make([]byte, size), 0, done) }))
		}
	}
	p.end(registration, r)

	lanes, _ := p.conn(p.a, p.b).Lanes()
	require.Len(p, lanes, 1)
	assert.Equal(p, "rc_verbs/rxe0:1", lanes[0].Name)
	assert.Equal(p, "infiniband/rxe0", p.a.Devices()[lanes[0].Local])
	assert.Positive(p, lanes[0].Bandwidth)
}

// With these settings UCX spreads a put over its TCP too, which needs the target's CPU and ignores the end of a registration.
func TestNothingIsNativeOverVerbsMixedWithTCP(t *testing.T) {
	testenv.Verbs(t)
	if version() < 122 {
		return // 1.13 and 1.18 keep to the device
	}
	for name, value := range map[string]string{
		"TLS": "rc_verbs,ud_verbs,tcp", "NET_DEVICES": "rxe0:1,lo",
		"RNDV_THRESH": "inf", "RNDV_SCHEME": "put_zcopy", "MULTI_LANE_MAX_RATIO": "1000",
	} {
		t.Setenv("UCX_"+name, value)
	}
	p := newDevicePair(t)
	p.checkNothingIsNative("rc_verbs")
}

package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// VerbsVar holds the name of the RDMA device inside .ci/guest, and is unset elsewhere.
const VerbsVar = "MPI_TEST_VERBS"

// InGuest reports whether the test runs in the emulated guest that has RDMA verbs.
func InGuest() bool { return os.Getenv(VerbsVar) != "" }

// Verbs requires the guest, in which UCX has only verbs unless the test changes UCX_TLS. The test must have "Verbs"
// in its name, because that is how .ci/verbs finds it.
func Verbs(t testing.TB) {
	t.Helper()
	name, _, _ := strings.Cut(t.Name(), "/")
	require.Contains(t, name, "Verbs", ".ci/verbs would not run this test")
	if !InGuest() {
		// StrictVar does not apply: CI runs the test in a step of its own.
		const reason = "needs RDMA verbs (run it with .ci/verbs)"
		notice(reason)
		t.Skip(reason)
	}
}

// VerbsPackets counts the packets that the guest's device has sent.
func VerbsPackets(t testing.TB) int {
	t.Helper()
	// The kernel caches the counters for 10 ms.
	counters := filepath.Join("/sys/class/infiniband", os.Getenv(VerbsVar), "ports/1/hw_counters")
	require.NoError(t, os.WriteFile(filepath.Join(counters, "lifespan"), []byte("0"), 0))
	text, err := os.ReadFile(filepath.Join(counters, "sent_pkts"))
	require.NoError(t, err)
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return n
}

// ConfineUCX is for TestMain. It keeps UCX on loopback or, in the guest, on verbs. Outside the guest UCX's own emulation
// stands in for a device, so that the transport's native operations are tested there too.
func ConfineUCX() {
	if !InGuest() {
		os.Setenv("UCX_NET_DEVICES", "lo")
		os.Setenv("UCX_TLS", "tcp,self")
		os.Setenv(settings.UCXSoftwareRMA, "1")
	}
}

// EachTLS runs a test over UCX's shared memory and over its TCP. In the guest it runs it over verbs instead, and
// requires that the device has carried traffic.
func EachTLS(t *testing.T, test func(*testing.T)) {
	if InGuest() {
		t.Run("verbs", func(t *testing.T) {
			t.Setenv("UCX_TLS", "rc_verbs,ud_verbs,self")
			before := VerbsPackets(t)
			test(t)
			require.Greater(t, VerbsPackets(t), before, "packets sent by the RDMA device")
		})
		return
	}
	for _, tls := range []string{"sm", "tcp"} {
		t.Run(tls, func(t *testing.T) {
			t.Setenv("UCX_TLS", tls+",self")
			test(t)
		})
	}
}

// Patience stretches a limit that only a bug should reach, if the test runs under emulation.
func Patience(limit time.Duration) time.Duration {
	if InGuest() {
		return 5 * limit
	}
	return limit
}

// A VerbsLink is a cable between two further RDMA devices of the guest, which are on a subnet of their own.
type VerbsLink struct{ t testing.TB }

// NewVerbsLink adds the devices rxe1 and rxe2, until the test ends.
func NewVerbsLink(t testing.TB) VerbsLink {
	l := VerbsLink{t}
	l.run(`ip link add rdma1 mtu 9000 type veth peer name rdma2 mtu 9000
		for i in 1 2; do
			ip address add 10.98.0.$i/24 dev rdma$i
			ip link set rdma$i up
			rdma link add rxe$i type rxe netdev rdma$i
		done`)
	t.Cleanup(func() { l.run("rdma link delete rxe1; rdma link delete rxe2; ip link delete rdma1") })
	l.Mend()
	return l
}

// Cut has the link drop all packets, and tell nobody.
func (l VerbsLink) Cut() { l.acceptLocal("0") }

// Mend undoes Cut.
func (l VerbsLink) Mend() { l.acceptLocal("1") }

// acceptLocal says whether the kernel takes packets that come from its own addresses, as all on this link do.
func (l VerbsLink) acceptLocal(value string) {
	l.run("for i in 1 2; do echo " + value + " >/proc/sys/net/ipv4/conf/rdma$i/accept_local; done; ip route flush cache")
}

func (l VerbsLink) run(script string) {
	l.t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(l.t, err, "%s", out)
}

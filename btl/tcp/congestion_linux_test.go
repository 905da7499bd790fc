//go:build !portable

package tcp

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestBothEndsUseTheChosenCongestionControl(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/net/ipv4/tcp_congestion_control")
	require.NoError(t, err)
	system := strings.TrimSpace(string(text))
	for setting, want := range map[string]string{"": system, "reno": "reno", system: system} {
		h := newHub(t, 1, settings.Values{settings.TCPCongestion: setting})
		for _, m := range h.modules {
			got, err := unix.GetsockoptString(int(m.live[0].fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION)
			require.NoError(t, err)
			assert.Equal(t, want, got, "with %q", setting)
		}
	}
}

func TestAnUnknownCongestionControlIsNamed(t *testing.T) {
	_, err := open(btl.Config{Settings: settings.Values{settings.TCPCongestion: "nonesuch"}})
	assert.ErrorContains(t, err, `GORUN_TCP_CONGESTION="nonesuch": want one of`)
}

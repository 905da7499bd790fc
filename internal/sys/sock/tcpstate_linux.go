//go:build !portable

package sock

import (
	"bytes"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

func (fd FD) tcpState() (_ tcpState, established bool) {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil || info.State != unix.BPF_TCP_ESTABLISHED {
		return tcpState{}, false
	}
	// A connection that only receives does not note the time of acknowledgements.
	silent := min(info.Last_ack_recv, info.Last_data_recv)
	return tcpState{
		silent:  time.Duration(silent) * time.Millisecond,
		waiting: info.Probes > 0 || info.Retransmits > 0 || info.Unacked > 0 && info.Last_data_sent < silent,
		tries:   uint32(info.Probes) + uint32(info.Retransmits) + info.Total_retrans,
		idle:    info.Unacked == 0 && info.Backoff == 0,
		shrunk:  info.Unacked > 0 && info.Snd_wnd == 0,
	}, true
}

// tcpRTOMax is the option TCP_RTO_MAX_MS, which Linux has since 6.15.
const tcpRTOMax = 44

// limitBackoff bounds the pause between retransmissions, so that a cut and its end show sooner.
// The pauses must still add up to the timeout before the kernel gives up by itself.
func (fd FD) limitBackoff(timeout time.Duration, shrunk bool) {
	pause := 2 * timeout / time.Duration(retransmissions())
	if shrunk {
		pause = timeout // in this state the kernel gives up after two pauses
	}
	pause = min(max(pause, time.Second), 2*time.Minute)
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, tcpRTOMax, int(pause.Milliseconds())) // an older kernel only takes longer
}

// retransmissions returns the number after which the kernel gives up.
var retransmissions = sync.OnceValue(func() int {
	text, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_retries2")
	n, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	return max(n, 1)
})

//go:build !portable

package sock

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// KnowsFlow says that Watch.Flow works here.
const KnowsFlow = true

func (fd FD) flow() (Flow, bool) {
	var info unix.TCPInfo // package unix would allocate it
	size := uint32(unix.SizeofTCPInfo)
	_, _, errno := syscall.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return Flow{}, false
	}
	return Flow{
		Acked: info.Bytes_acked, Queued: fd.Queued(), Rate: float64(info.Delivery_rate),
		Window: int(info.Snd_wnd), WindowLimited: time.Duration(info.Rwnd_limited) * time.Microsecond,
		RoundTrip: time.Duration(min(info.Min_rtt, info.Rtt)) * time.Microsecond,
		Silent:    time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond,
	}, true
}

// Queued returns the amount of output that the other end has yet to take, or 0 if that is unknown.
func (fd FD) Queued() int {
	n, _ := unix.IoctlGetUint32(int(fd), unix.SIOCOUTQ)
	return int(n)
}

// Without these two options a connection is only slower, so their errors are ignored.

func (fd FD) limitUnsent(n int) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, n)
}

func (fd FD) awaitBytes(n int) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, n) }

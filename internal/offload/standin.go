package offload

import (
	"fmt"
	"net"
	"os"
	"slices"
)

// StandInMark is a string in every executable that calls StandIn. gorun looks for it to learn whether a program can
// serve as its own worker.
const StandInMark = "gorun: the program that stands in as DPU worker"

// StandIn turns this process into a local worker, and does not return, if gorun has started it as one.
func StandIn() {
	if !slices.Equal(os.Args, []string{"gorun", "dpu-worker"}) {
		return
	}
	conn, err := net.FileConn(os.Stdin)
	if err == nil {
		err = ServeSession(conn)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, StandInMark+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

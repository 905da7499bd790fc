// Command scale runs a large job in one process, and prints what each operation costs the busiest rank and worker.
//
//	go run ./test/scale -ranks 10000 -hosts 100
//
// The ranks are goroutines, and run the library's own code: collectives on their hosts' boards, windows, queues, and a
// DPU worker for each host. Only the launcher and the transport are simulated, and both count what they carry.
// It needs Linux, and no privileges.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"
)

func main() {
	var s shape
	flag.IntVar(&s.ranks, "ranks", 10000, "the number of ranks")
	flag.IntVar(&s.hosts, "hosts", 100, "the number of hosts, which get blocks of consecutive ranks")
	timeout := flag.Duration("timeout", 30*time.Minute, "how long the job may take before it counts as stuck")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(s, *timeout); err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

func run(s shape, timeout time.Duration) error {
	if err := s.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("the job has not ended after %v", timeout))
	defer cancel()
	printHead(os.Stdout, s)
	if err := simulate(ctx, s, operations, func(r row) { r.print(os.Stdout) }); err != nil {
		return err
	}
	fmt.Print(notes)
	return nil
}

package offload

import (
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A process is started as a worker with its session's socket as SessionFD, and with one of these in its environment.
const (
	// AsPlainWorker is for gorun, godpu and programs with UCX, which stand in before any code of the application runs.
	AsPlainWorker = settings.Worker + "=plain"
	// AsProgramWorker is for a Program, which has to get as far as Init.
	AsProgramWorker = settings.Worker + "=program"

	SessionFD = 3
)

// TestFlag is the one argument with which a test binary is a worker. Package mpitest defines that flag.
const TestFlag = "mpitest.worker"

// StandInMark is a string in every executable that calls StandIn. gorun looks for it to learn whether a program can
// serve as its own worker.
const StandInMark = "gorun: the program that stands in as DPU worker"

// StandIn turns this process into a worker, and does not return, if it was started in the given role.
func StandIn(role string) {
	if !slices.Contains(started.Env, role) {
		return
	}
	_ = os.Unsetenv(settings.Worker) // or what a procedure starts would take itself for a worker
	// The job's signals are for its ranks: the worker has to last as long as they do. Ignore removes the application's
	// handlers, and Notify keeps what a procedure starts from ignoring more signals than the job does.
	signals := proc.Heeded(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2)
	proc.KeepIgnoring()
	signal.Ignore(signals...)
	signal.Notify(make(chan os.Signal, 1), signals...)
	inherited := os.NewFile(SessionFD, "session")
	conn, err := net.FileConn(inherited)
	inherited.Close()
	if err == nil {
		err = ServeSession(conn)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, StandInMark+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

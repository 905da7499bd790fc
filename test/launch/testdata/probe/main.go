// Probe is a rank that does to its launcher what its arguments say.
// Each argument is STEP, or RANK:STEP for one rank only.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
)

type probe struct {
	boot.Launcher
	failed chan int
}

func (p probe) RankFailed(rank int, _ error) { p.failed <- rank }

func (p probe) Describe() string { return fmt.Sprintf("probe %d is idle", p.Job().Rank) }

func main() {
	log.SetFlags(0)
	ctx := context.Background()
	if slices.Contains(os.Args, "knock") {
		fmt.Println("admitted:", knock(ctx))
		return
	}
	l, err := boot.Detect(ctx)
	if err != nil {
		log.Fatal(err)
	}
	p := probe{l, make(chan int, l.Job().Size)}
	l.Watch(p)
	for _, step := range os.Args[1:] {
		if rank, own, ok := strings.Cut(step, ":"); ok {
			step = own
			if rank != strconv.Itoa(l.Job().Rank) {
				continue
			}
		}
		if err := p.do(ctx, step); err != nil {
			log.Fatal(err)
		}
	}
}

// knock greets the agent without first checking whose it is.
func knock(ctx context.Context) bool {
	sock, err := net.Dial("unix", os.Getenv(settings.Agent))
	if err != nil {
		log.Fatal(err)
	}
	conn := control.New(sock, sock)
	conn.Send(boot.Hello{Version: boot.Version})
	_, err = conn.Receive(ctx)
	return err == nil
}

func (p probe) do(ctx context.Context, step string) error {
	job := p.Job()
	step, value, _ := strings.Cut(step, "=")
	n, _ := strconv.Atoi(value)
	switch step {
	case "join":
		return p.join(ctx)
	case "where":
		host, _, _ := strings.Cut(job.Host, "#")
		fmt.Printf("%d/%d %d/%d %s %t\n", job.Rank, job.Size, job.LocalRank, job.LocalSize, host, job.MultiHost)
	case "arch":
		fmt.Println(runtime.GOARCH)
	case "secret":
		fmt.Printf("%x\n", job.Secret)
	case "worker":
		fmt.Println(job.Worker != nil)
	case "ready":
		fmt.Println("ready", job.Rank, os.Getpid())
	case "sleep":
		time.Sleep(time.Minute)
	case "await-failure":
		fmt.Println(job.Rank, "heard of", <-p.failed)
	case "exit":
		os.Exit(n)
	case "abort", "complain":
		f := boot.Failure{Code: n, Reason: step + "ed\nin detail"}
		if step == "complain" {
			f.Follows = boot.PeerLost
		}
		p.Abort(f)
		os.Exit(n)
	case "hangup":
		return p.Close(nil)
	case "finish":
		if err := p.Finish(ctx); err != nil {
			return err
		}
		row := trace.StatsRow{Transport: "tcp", Op: "append", Count: trace.Count{Ops: 2, Bytes: 100}}
		return p.Close(&trace.Stats{Issued: []trace.StatsRow{row}, Executed: []trace.StatsRow{row}})
	default:
		return fmt.Errorf("unknown step %q", step)
	}
	return nil
}

// join checks every rank's address. Addresses depend on the secret, and take several PMI chunks.
func (p probe) join(ctx context.Context) error {
	job := p.Job()
	address := func(rank int) []byte {
		sum := sha256.Sum256(append(job.Secret[:], byte(rank)))
		return bytes.Repeat(sum[:], 1+20*(rank%3))
	}
	d, err := p.Exchange(ctx, directory.Entry{Address: address(job.Rank)})
	if err != nil {
		return err
	}
	if job.Secret == [32]byte{} || d.Ranks() != job.Size {
		return fmt.Errorf("got %d addresses and the secret %x", d.Ranks(), job.Secret)
	}
	for rank := range job.Size {
		if got, err := d.Address(btl.PeerID(rank)); err != nil || !bytes.Equal(got, address(rank)) {
			return fmt.Errorf("rank %d's address is wrong", rank)
		}
	}
	return nil
}

package boot

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"

	"github.com/gorun-hpc/mpi/internal/boot/pmi"
)

func connectPMI(ctx context.Context) (Launcher, error) {
	c, err := pmi.Connect(ctx, func(rank int, cause error) { exitOrphaned(rank, "the PMI launcher", cause) })
	if err != nil {
		return nil, err
	}
	var checks []livenessCheck
	if startedBySrun() {
		checks = slurmChecks()
	} else if c.Size > 1 {
		c.Guard()
		checks = hydraChecks()
	}
	return newStoreLauncher(ctx, c, c.Rank, checks, func() (Job, error) { return placeByHostname(ctx, c) })
}

func placeByHostname(ctx context.Context, c *pmi.Client) (Job, error) {
	job := Job{Rank: c.Rank, Size: c.Size}
	nodes, err := findNodes(ctx, c, job)
	if err != nil {
		return Job{}, err
	}
	job.Host = nodeName(int(nodes[job.Rank]))
	for rank, node := range nodes {
		if rank == job.Rank {
			job.LocalRank = job.LocalSize
		}
		if node == nodes[job.Rank] {
			job.LocalSize++
		}
	}
	return job, nil
}

// findNodes numbers each rank's host. The launcher's PMI_process_mapping will not
// do: Slurm gets it wrong for arbitrary layouts. Only rank 0 reads every rank's
// host, since each value costs a round trip.
func findNodes(ctx context.Context, s store, job Job) ([]uint32, error) {
	name, _ := os.Hostname()
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	n := 0
	if job.Rank == 0 {
		n = job.Size
	}
	hosts, err := gather(ctx, s, n, keyHost, append(bootID, name...))
	if err != nil {
		return nil, err
	}
	var table []byte
	numbers := map[string]uint32{}
	for _, host := range hosts {
		if _, seen := numbers[string(host)]; !seen {
			numbers[string(host)] = uint32(len(numbers))
		}
		table = binary.BigEndian.AppendUint32(table, numbers[string(host)])
	}
	table, err = broadcast(ctx, s, job.Rank, keyNodes, table)
	if err != nil {
		return nil, err
	}
	nodes := make([]uint32, job.Size)
	if _, err := binary.Decode(table, binary.BigEndian, nodes); err != nil {
		return nil, fmt.Errorf("the table of hosts: %w", err)
	}
	return nodes, nil
}

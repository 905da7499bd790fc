package boot

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// startedBySrun is false under an mpiexec that has used srun to start its daemons, whose variables the ranks inherit.
func startedBySrun() bool {
	step := slurmStep()
	underHydra := os.Getenv("MPI_LOCALNRANKS") != ""
	return !underHydra && (os.Getenv("PMIX_NAMESPACE") == "slurm.pmix."+step || os.Getenv("PMI_JOBID") == step)
}

func slurmStep() string { return os.Getenv("SLURM_JOB_ID") + "." + os.Getenv("SLURM_STEP_ID") }

func slurmLocalSize() int { return strings.Count(os.Getenv("SLURM_GTIDS"), ",") + 1 }

func slurmChecks() []livenessCheck {
	var checks []livenessCheck
	if stepd := ancestor("slurmstepd"); stepd != 0 {
		checks = append(checks, localCheck(stepd, envNumber("SLURM_LOCALID"), slurmLocalSize()))
	}
	if envNumber("SLURM_STEP_NUM_NODES") > 1 {
		checks = append(checks, slurmHostsCheck())
	}
	return checks
}

// slurmHostsCheck asks Slurm for hosts on which all ranks have ended, since no rank is left there to notice.
func slurmHostsCheck() livenessCheck {
	step, hosts := slurmStep(), envNumber("SLURM_STEP_NUM_NODES")
	return livenessCheck{
		period: 5 * time.Second, turn: envNumber("SLURM_LOCALID")*hosts + envNumber("SLURM_NODEID"), turns: hosts * slurmLocalSize(),
		startDelay: slurmLaunchLimit,
		find: func(ctx context.Context) error {
			// sstat mentions a host on which the step has ended only in its verbose log.
			log, _ := exec.CommandContext(ctx, "sstat", "-vv", "--noheader", "--format=jobid", "--jobs="+step).CombinedOutput()
			if bytes.Contains(log, []byte("has already completed")) {
				return errors.New("all ranks on one of the hosts ended before or during Init")
			}
			return nil
		},
	}
}

// slurmLaunchLimit returns a time after which srun has started every host's ranks, or has given up.
func slurmLaunchLimit(ctx context.Context) time.Duration {
	// That is how long srun waits for its tasks to start, however it is configured.
	const longest = 10 * time.Minute
	config, _ := exec.CommandContext(ctx, "scontrol", "show", "config").Output()
	timeouts := regexp.MustCompile(`(?m)^(?:BatchStartTimeout|MessageTimeout) += (\d+) sec`).FindAllSubmatch(config, -1)
	if len(timeouts) != 2 {
		return longest
	}
	var limit time.Duration
	for _, match := range timeouts {
		seconds, _ := strconv.Atoi(string(match[1]))
		limit += time.Duration(seconds) * time.Second
	}
	// A host has that long to answer, and the request may first be passed on by another.
	return min(2*limit, longest)
}

package step

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

// NoComponent stands for the whole of a job that is not heterogeneous.
const NoComponent = -1

// Available reports whether this host has srun, which a container inside an allocation may lack.
func Available() bool {
	_, err := exec.LookPath("srun")
	return err == nil
}

// srun returns the command that starts a shell on each node.
func srun(component int, nodes []string) *exec.Cmd {
	n := strconv.Itoa(len(nodes))
	args := []string{
		"--job-name=gorun", "--nodelist=" + strings.Join(nodes, ","), "--nodes=" + n, "--ntasks=" + n, "--ntasks-per-node=1",
		// The task gets all that the job has on its node, also while other steps run, such as the shell of srun --pty.
		"--whole", "--overlap", "--mem=0", "--cpu-bind=none", "--mem-bind=none",
		// gorun decides what the end of one node means for the others, whatever the site's defaults are.
		"--kill-on-bad-exit=0", "--no-kill", "--wait=0",
		"--mpi=none", "--export=ALL", "--input=all", "--chdir=/",
	}
	suffix := ""
	if component != NoComponent {
		args, suffix = append(args, fmt.Sprint("--het-group=", component)), fmt.Sprint("_HET_GROUP_", component)
	}
	// A step inherits the job's request for GPUs. One that counts them by task, or in all, does not fit this step.
	// Slurm does not count a step's GPUs by socket, and answers such a request with all that the job has on the node.
	if countsGPUs(suffix) {
		args = append(args, "--gpus-per-socket=1", "--sockets-per-node=1")
	}
	// As after a login, the agent starts in the home directory.
	cmd := exec.Command("srun", append(args, "/bin/sh", "-c", "cd 2>/dev/null; exec /bin/sh")...)
	cmd.Env = srunEnviron(os.Environ())
	return cmd
}

// countsGPUs reports whether the job has asked for GPUs by task or in all. Its variables end in suffix.
func countsGPUs(suffix string) bool {
	some := regexp.MustCompile(`(^|:)0*[1-9]\d*(,|$)`).MatchString
	return some(os.Getenv("SLURM_GPUS"+suffix)) || some(os.Getenv("SLURM_GPUS_PER_TASK"+suffix)) ||
		regexp.MustCompile(`gpu[^,]*[:=][1-9]\d*(,|$)`).MatchString(os.Getenv("SLURM_TRES_PER_TASK"+suffix))
}

// srunPorts returns Slurm's SrunPortRange, or zeros if there is none.
func srunPorts(ctx context.Context) (first, last int) {
	config, _ := exec.CommandContext(ctx, "scontrol", "show", "config").Output() // srun says what is wrong with Slurm
	if match := regexp.MustCompile(`(?m)^SrunPortRange += (\d+)-(\d+)`).FindSubmatch(config); match != nil {
		first, _ = strconv.Atoi(string(match[1]))
		last, _ = strconv.Atoi(string(match[2]))
	}
	return first, max(first, last)
}

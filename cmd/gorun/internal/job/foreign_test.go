package job

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestForeignFlagsMeanOurs(t *testing.T) {
	type meaning struct {
		perHost   int
		byNode    bool
		binding   proto.Binding
		rsh       []string
		values    settings.Values
		keepGoing bool
	}
	read := func(line string) meaning {
		o, err := parse(strings.Fields(line + " prog"))
		require.NoError(t, err, line)
		require.Equal(t, []string{"prog"}, o.apps[0].command, line)
		return meaning{o.perHost, o.byNode, o.binding(), o.rsh, settings.FromEnviron(o.environ(o.apps[0])), o.keepGoing}
	}
	for theirs, ours := range map[string]string{
		"-mca btl ^openib":                                     "",
		"--mca btl self,vader,tcp":                             "--btl self,sm,tcp",
		"--mca btl ^vader,openib":                              "--btl ^sm",
		"-mca pml ob1 -mca btl ^openib":                        "--btl ^ucx",
		"-mca btl ^tcp -mca pml ^ucx":                          "--btl ^tcp,ucx",
		"-mca pml ob1 -mca btl self,tcp":                       "--btl self,tcp",
		"-mca pml ucx -mca btl ^vader,tcp,openib":              "--btl self,sm,ucx",
		"--btl self,tcp -mca btl ^tcp":                         "--btl self,tcp",
		"--mca btl_tcp_if_include ib0,10.1.0.0/16":             "-x GORUN_TCP_IF=ib0,10.1.0.0/16",
		"--mca btl_tcp_if_exclude lo,docker0":                  "-x GORUN_TCP_IF=^lo,docker0",
		"--mca oob_tcp_if_include eth0 -iface ib0":             "-x GORUN_TCP_IF=ib0",
		"--prtemca plm_ssh_agent oarsh":                        "--rsh oarsh",
		"-genv GORUN_SPIN -1 -env GORUN_X_A=b=c":               "-x GORUN_SPIN=-1 -x GORUN_X_A=b=c",
		"-env GORUN_X_A own -genv GORUN_X_A all":               "-x GORUN_X_A=own",
		"--map-by ppr:2:node":                                  "-N 2",
		"--map-by ppr:2:node:PE=4,OVERSUBSCRIBE":               "-N 2 --cpus-per-rank 4",
		"--map-by node:pe=2:hwtcpus":                           "--map-by node --bind-to hwthread:2",
		"--map-by :OVERSUBSCRIBE":                              "",
		"--map-by core --bind-to core:overload-allowed":        "--bind-to core",
		"-bind-to core:4":                                      "--cpus-per-rank 4",
		"-use-hwthread-cpus -bind-to-core":                     "--bind-to core",
		"--map-by hwthread --bind-to core":                     "--bind-to core",
		"-use-hwthread-cpus -bind-to-core -cpus-per-proc 2":    "--bind-to hwthread:2",
		"--bind-to package":                                    "-bind-to-socket",
		"-pernode -bynode -disable-auto-cleanup":               "-N 1 --map-by node --keep-going",
		"-perhost 3 --get-stack-traces -pernode=false -byslot": "-N 3",
	} {
		assert.Equal(t, read(ours), read(theirs), theirs)
	}
	o, err := parse([]string{"-mca", "plm_rsh_args", "-p 2222", "prog"})
	require.NoError(t, err)
	assert.Equal(t, []string{"ssh", "-p", "2222"}, o.rsh)
}

func TestForeignFlagsAreRefusedWithOurs(t *testing.T) {
	for line, want := range map[string]string{
		"--map-by socket:PE=4 x":      "--bind-to socket or --cpus-per-rank K",
		"--map-by ppr:1:numa x":       "-N, then --bind-to numa",
		"--map-by ppr:0:node x":       "want ppr:K:node",
		"--map-by ppr:1:core x":       "want slot, node or ppr:K:node",
		"--map-by slot:nolocal x":     `not "nolocal"`,
		"--map-by slot:pe=x x":        "PE: want a number",
		"--bind-to l3cache x":         "want core or hwthread or none or numa",
		"--bind-to socket:2 x":        "only core and hwthread take a count",
		"--mca btl self,openib x":     "for RDMA, ucx",
		"--mca btl ^tpc x":            "no transport tpc",
		"--mca pml cm x":              "use --btl",
		"--mca coll_hcoll_enable 0 x": "GORUN_* variables",
		"--mca btl_tcp_port_min_v4 9": "-x GORUN_TCP_PORTS=FIRST-LAST",
		"--mca btl":                   "-mca btl needs a value",
		"-env =1 x":                   "want NAME",
		"-genvlist A=1 x":             "want names",
		"--stdin all x":               "one rank, or none",
		"--display-map x":             "use --dry-run",
		"--rankfile=f x":              "one line for each rank",
		"-genvall x":                  "-x NAME",
		"--mca btl_tcp_if_include a --mca btl_tcp_if_exclude b x": "give either",
	} {
		_, err := parse(strings.Fields(line))
		assert.ErrorContains(t, err, want, line)
	}
	_, err := parse([]string{"--mca", "plm_rsh_agent", "ssh : rsh", "x"})
	assert.ErrorContains(t, err, "want one command")
}

func TestNoRefusedFlagExists(t *testing.T) {
	fs := new(options).flags(new(app))
	for _, r := range refused {
		for name := range strings.FieldsSeq(r.names) {
			assert.Nil(t, fs.set.Lookup(name), name)
		}
	}
}

func TestSlotsFollowTheCPUsOfARank(t *testing.T) {
	for line, want := range map[string]int{
		"": 16, "--cpus-per-rank 3": 2, "--cpus-per-rank 9": 1, "--bind-to hwthread:4": 4, "--cpus-per-rank 2 --use-hwthread-cpus": 8,
	} {
		o, err := parse(strings.Fields(line + " prog"))
		require.NoError(t, err)
		assert.Equal(t, want, o.slotsIn(proto.Room{CPUs: 16, Cores: 8}), line)
	}
}

package job

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// defineForeign defines the flags of mpirun and Hydra that are more than another name for one of gorun's.
func (o *options) defineForeign(fs *flagSet, a *app) {
	for prefix, exports := range map[string]*[]string{"": &a.ownExports, "g": &o.exports} {
		fs.pair(prefix+"env", func(name, value string) error { return export(exports)(name + "=" + value) })
		fs.value(prefix+"envlist", func(names string) error {
			if strings.Contains(names, "=") {
				return errors.New("want names, separated by commas")
			}
			*exports = append(*exports, commaList(names)...)
			return nil
		})
	}
	fs.pair("mca gmca omca prtemca", o.setMCA)
	fs.value("iface", func(name string) error { return o.set(settings.TCPInterfaces, name) })
	fs.shorthand("pernode", "N", "1")
	fs.shorthand("bynode", "map-by", "node")
	fs.shorthand("byslot", "map-by", "slot")
	fs.shorthand("bind-to-core", "bind-to", "core")
	fs.shorthand("bind-to-socket", "bind-to", "socket")
	// These ask for what gorun always does.
	fs.toggle("allow-run-as-root get-stack-traces report-state-on-timeout preload-binary", new(bool))
}

// set gives all ranks a setting.
func (o *options) set(name, value string) error {
	if value == "" {
		return errors.New("it is empty")
	}
	o.exports = append(o.exports, name+"="+value)
	return nil
}

// refused lists the flags of other launchers that gorun lacks, with what to do instead.
var refused = []struct{ names, advice string }{
	{"envall genvall", "name each variable with -x NAME; ranks on this host inherit all"},
	{"envnone genvnone", "start gorun under env -i; ranks on other hosts get only the variables of -x and GORUN_*"},
	{"display-map display-allocation display-devel-map display do-not-launch print-rank-map", "use --dry-run or --report-bindings"},
	{"rf rankfile rankmap rank-by order-nodes", "use --map-by slot or node, or a hostfile with one line for each rank"},
	{"npersocket", "give the ranks of a host with -N, then --bind-to socket"},
	{"ppr nproc-per-node nproc_per_node ntasks-per-node", "use -N"},
	{"ntasks", "use -n"},
	{"cpus-per-task", "use --cpus-per-rank"},
	{"bycore binding cpu-bind membind", "use --bind-to"},
	{"cpu-set cpu-list", "start gorun under taskset, or use --bind-to"},
	{"nolocal skip-launch-node", "leave this host out of the list, or give it slots=0"},
	{"nooversubscribe", "set max_slots in a hostfile"},
	{"app configfile", `separate the programs with ":" on the command line`},
	{"tune am pmixmca", "settings are GORUN_* variables, which --info lists"},
	{"launcher bootstrap launch-agent rmk", "gorun finds a batch system by itself, and --rsh CMD replaces ssh"},
	{"prefix noprefix enable-orterun-prefix-by-default", "drop it: gorun copies itself to each host"},
	{"path", "name the program by its path, or use -x PATH"},
	{"preload-files", "gorun copies only the program"},
	{"output output-filename outfile-pattern errfile-pattern prepend-pattern timestamp-output xml label", "use -l to put the rank before each line"},
	{"merge-stderr-to-stdout", "use the shell's 2>&1"},
	{"enable-recovery with-ft continuous", "use --keep-going"},
	{"debug debugger tv gdb xterm", `start one rank under a debugger, as in gorun gdb ./prog : -n 3 ./prog`},
	{"v verbose d debug-daemons", "use --info, --dry-run or --stats"},
	{"q quiet", "drop it: gorun prints only warnings and errors"},
}

func unknownFlag(name string) error {
	for _, r := range refused {
		if slices.Contains(strings.Fields(r.names), name) {
			return fmt.Errorf("gorun has no flag -%s: %s", name, r.advice)
		}
	}
	return errors.New("unknown flag -" + name)
}

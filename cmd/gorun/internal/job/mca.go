package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// mcaFlags holds those of Open MPI's parameters whose meaning depends on another's.
type mcaFlags struct {
	// btl has gorun's names. exclude says that it lists those to leave out.
	btl     []string
	exclude bool
	// onlyUCX and noUCX are what the choice of a pml implies.
	onlyUCX, noUCX bool
	// interfaces is the key that has chosen them.
	interfaces string
	rshArgs    []string
}

// transports maps Open MPI's BTLs to gorun's transports, or to "" for one that has no counterpart.
var transports = map[string]string{
	"self": "self", "tcp": "tcp", "sm": "sm", "vader": "sm", "smcuda": "", "openib": "", "uct": "", "ofi": "", "usnic": "", "ugni": "", "portals4": "",
}

func (o *options) setMCA(key, value string) (err error) {
	switch key {
	case "btl":
		return o.mca.chooseBTL(value)
	case "pml":
		return o.mca.choosePML(value)
	case "btl_tcp_if_include", "btl_tcp_if_exclude":
		if o.mca.interfaces = cmp.Or(o.mca.interfaces, key); o.mca.interfaces != key {
			return errors.New("give either btl_tcp_if_include or btl_tcp_if_exclude")
		}
		if key == "btl_tcp_if_exclude" {
			value = "^" + value
		}
		return o.set(settings.TCPInterfaces, value)
	case "oob_tcp_if_include", "oob_tcp_if_exclude":
		return nil // these are for the traffic of Open MPI's daemons
	case "plm_rsh_agent", "plm_ssh_agent":
		// ssh would take the colon of Open MPI's "ssh : rsh" for the host, and the rest for a command.
		if o.rsh, err = splitCommand(value); slices.Contains(o.rsh, ":") {
			err = errors.New("want one command, not a list of them to try")
		}
	case "plm_rsh_args", "plm_ssh_args":
		o.mca.rshArgs, err = splitCommand(value)
	case "btl_tcp_port_min_v4", "btl_tcp_port_range_v4":
		err = fmt.Errorf("use -x %s=FIRST-LAST", settings.TCPPorts)
	case "btl_vader_single_copy_mechanism", "smsc":
		err = fmt.Errorf("gorun finds out whether single copy works, and -x %s=1 turns it off", settings.NoSingleCopy)
	default:
		err = errors.New("gorun has no such parameter: its settings are GORUN_* variables, which --info lists")
	}
	return err
}

func (m *mcaFlags) chooseBTL(value string) error {
	list, exclude := strings.CutPrefix(value, "^")
	m.btl, m.exclude = nil, exclude
	for _, name := range commaList(list) {
		switch own, known := transports[name]; {
		case own != "":
			m.btl = append(m.btl, own)
		case !known || !exclude:
			return fmt.Errorf("gorun has no transport %s: use --btl with self, sm, tcp and, for RDMA, ucx", name)
		}
	}
	return nil
}

func (m *mcaFlags) choosePML(value string) error {
	list, exclude := strings.CutPrefix(value, "^")
	m.onlyUCX, m.noUCX = value == "ucx", value == "ob1" || exclude && slices.Contains(commaList(list), "ucx")
	if !m.onlyUCX && !m.noUCX && !exclude {
		return errors.New("want ob1, ucx or ^ucx, or use --btl")
	}
	return nil
}

// applyMCA turns the parameters into gorun's own flags, once all are known.
func (o *options) applyMCA() {
	m := o.mca
	if m.rshArgs != nil {
		if o.rsh == nil {
			o.rsh = []string{"ssh"}
		}
		o.rsh = append(o.rsh, m.rshArgs...)
	}
	switch {
	case o.btl != "":
	case m.onlyUCX: // Open MPI then sends no message through a BTL
		o.btl = "self,sm,ucx"
	case m.btl != nil && !m.exclude:
		o.btl = strings.Join(m.btl, ",")
	case m.noUCX:
		o.btl = "^" + strings.Join(append(m.btl, "ucx"), ",")
	case m.btl != nil:
		o.btl = "^" + strings.Join(m.btl, ",")
	}
}

package settings

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Prefix starts the name of every setting.
const Prefix = "GORUN_"

// The settings. docs/settings.md describes each.
const (
	// BTL lists the allowed transports, or after "^" the excluded ones.
	BTL = "GORUN_BTL"
	// DPU places the worker: DPUAuto, which is also what unset means, DPULocal, DPUOff or an address.
	DPU = "GORUN_DPU"
	// DPUBuffer caps the bytes of requests that a worker holds for targets that cannot take them yet.
	DPUBuffer = "GORUN_DPU_BUFFER"
	// DPUMemory caps the bytes of resident windows in a worker.
	DPUMemory = "GORUN_DPU_MEMORY"
	// DPUProgram names the executable to send to a godpu, for a program with procedures.
	DPUProgram = "GORUN_DPU_PROGRAM"
	// DPUThreads is the number of a worker's shards.
	DPUThreads = "GORUN_DPU_THREADS"
	// DPUSecretFile names the file that holds the secret of godpu services.
	DPUSecretFile = "GORUN_DPU_SECRET_FILE"
	// SecretFile names the file that holds the secret with which goruns on several nodes join.
	SecretFile = "GORUN_SECRET_FILE"
	// Stats turns on the counters that cost time.
	Stats = "GORUN_STATS"
	// Trace names the file for the job's timeline, and CPUProfile the directory for its profiles.
	Trace      = "GORUN_TRACE"
	CPUProfile = "GORUN_CPUPROFILE"
	// TraceLimit caps the bytes of the job's timeline.
	TraceLimit = "GORUN_TRACE_LIMIT"
	// Cache moves gorun's cache, on every host.
	Cache = "GORUN_CACHE"
	// Spin is how long a waiter polls before it sleeps.
	Spin = "GORUN_SPIN"
	// Buffer caps the bytes of messages that a rank holds for receives not yet posted.
	Buffer = "GORUN_BUFFER"
	// Rendezvous forces the protocol for large messages.
	Rendezvous = "GORUN_RENDEZVOUS"
	// NoSingleCopy keeps sm from using process_vm_readv and process_vm_writev.
	NoSingleCopy = "GORUN_SM_NO_SINGLE_COPY"
	// TCPInterfaces picks, or after "^" excludes, interfaces by name or CIDR.
	TCPInterfaces = "GORUN_TCP_IF"
	// TCPPorts is the range from which every TCP listener takes its port.
	TCPPorts = "GORUN_TCP_PORTS"
	// TCPCongestion names the kernel's congestion control for TCP connections.
	TCPCongestion = "GORUN_TCP_CONGESTION"
	// TLS encrypts every TCP connection, and keeps the job off other transports between hosts.
	TLS = "GORUN_TLS"
	// DeviceBuffer bounds the pinned host memory through which a rank moves the data of one device.
	DeviceBuffer = "GORUN_DEVICE_BUFFER"
	// UCXCache bounds the memory that ucx keeps registered between transfers.
	UCXCache = "GORUN_UCX_CACHE"
	// UCXSoftwareRMA makes ucx use UCX's puts, gets and atomics even where no device does them.
	UCXSoftwareRMA = "GORUN_UCX_SOFTWARE_RMA"
	// LinkTimeout is how long a link may be silent, or take to come up, before its peer counts as lost.
	LinkTimeout = "GORUN_LINK_TIMEOUT"
)

// Values of the DPU setting.
const (
	DPUAuto  = "auto"
	DPULocal = "local"
	DPUOff   = "off"
)

// Values maps the names of settings to their text. An empty text means unset.
type Values map[string]string

// FromEnviron picks the settings out of NAME=VALUE pairs; of repeats, the last wins.
func FromEnviron(environ []string) Values {
	v := Values{}
	for _, pair := range environ {
		if name, value, ok := strings.Cut(pair, "="); ok && strings.HasPrefix(name, Prefix) {
			v[name] = value
		}
	}
	return v
}

// Transports returns the names in the BTL setting, and whether they are the excluded ones.
func (v Values) Transports() (names []string, exclude bool) {
	list, exclude := strings.CutPrefix(strings.TrimSpace(v[BTL]), "^")
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }), exclude
}

// AutoDPU reports whether appends and scatters are to be done wherever they cost least.
func (v Values) AutoDPU() bool { return v[DPU] == "" || v[DPU] == DPUAuto }

// Bool returns the named switch, which is off when unset.
func (v Values) Bool(name string) (bool, error) {
	if v[name] == "" {
		return false, nil
	}
	on, err := strconv.ParseBool(v[name])
	if err != nil {
		return false, v.Invalid(name, "1 or 0")
	}
	return on, nil
}

// Threads returns the DPUThreads setting, or 0 if that leaves the choice open.
func (v Values) Threads() (int, error) {
	if v[DPUThreads] == "" || v[DPUThreads] == DPUAuto {
		return 0, nil
	}
	n, err := strconv.Atoi(v[DPUThreads])
	if err != nil || n < 1 {
		return 0, v.Invalid(DPUThreads, "a number, 1 or more, or auto")
	}
	return n, nil
}

// ResidentBytes returns the DPUMemory setting, for a worker that may fill the given bytes. By default a quarter of those
// are left for everything else.
func (v Values) ResidentBytes(available int) (int, error) {
	if v[DPUMemory] == "" || v[DPUMemory] == DPUAuto {
		return available / 4 * 3, nil
	}
	return v.Size(DPUMemory, 0)
}

// Ports returns both ends of the TCPPorts setting, or zeros when unset.
func (v Values) Ports() (first, last int, err error) {
	if v[TCPPorts] == "" {
		return 0, 0, nil
	}
	from, to, isRange := strings.Cut(strings.ReplaceAll(v[TCPPorts], " ", ""), "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 16)
	high, highErr := strconv.ParseUint(to, 10, 16)
	if lowErr != nil || highErr != nil || low == 0 || low > high {
		return 0, 0, v.Invalid(TCPPorts, "a range of ports such as 20000-20999")
	}
	return int(low), int(high), nil
}

// Duration returns the named time span, or def when unset.
func (v Values) Duration(name string, def time.Duration) (time.Duration, error) {
	if v[name] == "" {
		return def, nil
	}
	d, err := time.ParseDuration(v[name])
	if err != nil || d < 0 {
		return 0, v.Invalid(name, "a duration such as 200us or 30s")
	}
	return d, nil
}

// Size returns the named number of bytes, or def when unset.
// The suffixes K, M and G, bare or followed by B or iB, are powers of 1024.
func (v Values) Size(name string, def int) (int, error) {
	if v[name] == "" {
		return def, nil
	}
	text := strings.ToUpper(strings.TrimSpace(v[name]))
	digits := strings.TrimRight(text, "KMGIB ")
	shift, known := sizeShifts[strings.TrimSpace(text[len(digits):])]
	n, err := strconv.Atoi(digits)
	if !known || err != nil || n < 0 || n > math.MaxInt>>shift {
		return 0, v.Invalid(name, "a size such as 65536 or 64MiB")
	}
	return n << shift, nil
}

var sizeShifts = map[string]int{
	"": 0, "B": 0,
	"K": 10, "KB": 10, "KIB": 10,
	"M": 20, "MB": 20, "MIB": 20,
	"G": 30, "GB": 30, "GIB": 30,
}

// TraceBytes returns the TraceLimit setting.
func (v Values) TraceBytes() (int, error) {
	limit, err := v.Size(TraceLimit, DefaultTraceLimit)
	if err == nil && limit < MinTraceLimit {
		err = v.Invalid(TraceLimit, fmt.Sprintf("at least %dMiB", MinTraceLimit>>20))
	}
	return limit, err
}

// Invalid returns the error for a setting whose text is not what want describes.
func (v Values) Invalid(name, want string) error {
	return fmt.Errorf("%s=%q: want %s", name, v[name], want)
}

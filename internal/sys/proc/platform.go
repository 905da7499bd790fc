package proc

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

// The numbers of processors in the headers of ELF and Mach-O. Package debug/elf would add to every program's size.
var (
	elfMachines = map[uint16]string{3: "386", 21: "ppc64le", 22 << 8: "s390x", 40: "arm", 62: "amd64", 183: "arm64", 243: "riscv64", 258: "loong64"}
	machOCPUs   = map[uint32]string{0x1000007: "amd64", 0x100000c: "arm64"}
)

// PlatformOf returns the GOOS/GOARCH that an executable is built for, or "" if it is a script or cannot be read.
func PlatformOf(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	var header [20]byte
	if _, err := io.ReadFull(f, header[:]); err != nil {
		return ""
	}
	switch string(header[:4]) {
	case "\x7fELF":
		return platform("linux", elfMachines, binary.LittleEndian.Uint16(header[18:]))
	case "\xcf\xfa\xed\xfe":
		return platform("darwin", machOCPUs, binary.LittleEndian.Uint32(header[4:]))
	}
	return ""
}

func platform[N uint16 | uint32](system string, names map[N]string, processor N) string {
	if name, known := names[processor]; known {
		return system + "/" + name
	}
	return fmt.Sprintf("%s/%#x", system, processor)
}

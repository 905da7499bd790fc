//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The kernel lists RDMA devices in rdmaDevices, and has the files by which they are opened in deviceFiles.
var rdmaDevices, deviceFiles = "/sys/class/infiniband", "/dev/infiniband"

var errNoDevice = errors.New("this host has no RDMA device")

// checkDevices returns nil if an RDMA device has an active port and is open to the user. That is much cheaper to learn
// here than from UCX, which would not say what is wrong either.
func checkDevices() error {
	devices, _ := os.ReadDir(rdmaDevices)
	if len(devices) == 0 {
		return errNoDevice
	}
	var troubles []string
	for _, device := range devices {
		err := checkDevice(device.Name())
		if err == nil {
			return nil
		}
		troubles = append(troubles, err.Error())
	}
	return errors.New(strings.Join(troubles, "; "))
}

func checkDevice(name string) error {
	states, _ := filepath.Glob(filepath.Join(rdmaDevices, name, "ports/*/state"))
	if !slices.ContainsFunc(states, holds("4: ACTIVE")) {
		return fmt.Errorf("%s has no active port", name)
	}
	owners, _ := filepath.Glob(rdmaDevices + "_verbs/*/ibdev")
	i := slices.IndexFunc(owners, holds(name))
	if i < 0 {
		return fmt.Errorf("%s has no device file: load the kernel module ib_uverbs", name)
	}
	f, err := os.OpenFile(filepath.Join(deviceFiles, filepath.Base(filepath.Dir(owners[i]))), os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return f.Close()
}

// holds returns a test of whether a file has that one line.
func holds(line string) func(path string) bool {
	return func(path string) bool {
		text, _ := os.ReadFile(path)
		return string(text) == line+"\n"
	}
}

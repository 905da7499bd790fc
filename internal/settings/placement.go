package settings

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// CheckPlacement returns an error unless text is a value of the DPU setting. A host may have %h in it.
func CheckPlacement(text string) error {
	switch text {
	case "", DPUAuto, DPULocal, DPUOff:
		return nil
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || host == "" || port == "" {
		return errors.New("want auto, local, off or the HOST:PORT of a godpu")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return fmt.Errorf("port %q is not a number from 1 to 65535", port)
	}
	if _, err := netip.ParseAddr(host); err != nil && !regexp.MustCompile(`^[\w.-]+$`).MatchString(strings.ReplaceAll(host, "%h", "h")) {
		return fmt.Errorf("%+q is not a host name", host)
	}
	return nil
}

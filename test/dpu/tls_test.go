//go:build linux

package dpu_test

import "testing"

func TestAServiceEncryptsForAJobThatAsks(t *testing.T) {
	t.Parallel()
	// Had the worker not taken the setting over, the ranks would refuse it.
	runSuite(t, nil, "-n", "2", "--tls", "--dpu", serve(t, nil, godpu, "127.0.0.1").address).passes()
}

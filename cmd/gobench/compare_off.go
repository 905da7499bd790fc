//go:build casesonly

package main

import "errors"

// gobench compare builds its ranks with the tag casesonly. The plotting library loads its fonts when
// a program starts, which would otherwise count towards a rank's start-up time and memory.
func compareMain([]string) int {
	return fail(statusFailed, errors.New("compare is left out of a build with the tag casesonly"))
}

// Package raw reinterprets, copies and orders memory. It holds the unsafe code that the other packages share,
// and the hooks that tell the race detector about ordering that it cannot see.
package raw

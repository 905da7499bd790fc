//go:build !amd64 && !arm64

package raw

func onStack(*byte) bool { return true }

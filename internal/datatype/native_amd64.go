//go:build !race

package datatype

const hasNativeScatter = true

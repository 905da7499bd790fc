//go:build casesonly

package main

func init() { build = "tagged" }

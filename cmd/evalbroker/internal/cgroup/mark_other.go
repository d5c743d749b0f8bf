//go:build !linux

package cgroup

func hasMark(string, string) bool { return false }

package cgroup

import "syscall"

func hasMark(folder, attribute string) bool {
	var value [1]byte
	n, err := syscall.Getxattr(folder, attribute, value[:])
	return err == nil && n == 1 && value[0] == '1'
}

package resident

import "golang.org/x/sys/unix"

// unread counts the bytes in a pipe, given the end at which they were written.
func unread(fd int) int {
	n, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return int(n)
}

//go:build !linux

package resident

// unread is 0, since these systems do not tell the writer what a pipe holds.
func unread(int) int { return 0 }

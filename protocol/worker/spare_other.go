//go:build !linux

package worker

import "syscall"

// changeTime has no common name on these systems.
func changeTime(*syscall.Stat_t) int64 { return 0 }

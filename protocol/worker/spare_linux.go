package worker

import "syscall"

// changeTime also moves with a folder's access lists and other attributes.
func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctim.Nano() }

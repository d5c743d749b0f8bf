//go:build !linux && !darwin

package transport

func trafficOf(int) (received, unsent uint64) { return 0, 0 }

//go:build !linux && !darwin

package link

const countsTraffic = false

func trafficOf(int) traffic { return traffic{} }

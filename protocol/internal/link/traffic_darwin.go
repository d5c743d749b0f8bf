package link

import "golang.org/x/sys/unix"

const countsTraffic = true

// macOS does not count acknowledged bytes. But TCP sends no new bytes for long without them.
func trafficOf(fd int) traffic {
	info, err := unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	if err != nil {
		return traffic{}
	}
	return traffic{received: info.Rxbytes, delivered: info.Txbytes - min(info.Txbytes, info.Txretransmitbytes)}
}

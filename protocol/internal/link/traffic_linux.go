package link

import (
	"time"

	"golang.org/x/sys/unix"
)

const countsTraffic = true

func trafficOf(fd int) traffic {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return traffic{}
	}
	sinceAck := time.Duration(info.Last_ack_recv) * time.Millisecond
	return traffic{received: info.Bytes_received, delivered: info.Bytes_acked, hostGone: info.Unacked > 0 && sinceAck >= pingTimeout}
}

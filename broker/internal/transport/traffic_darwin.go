package transport

import "golang.org/x/sys/unix"

func trafficOf(fd int) (received, unsent uint64) {
	if info, err := unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO); err == nil {
		return info.Rxbytes, uint64(info.Snd_sbbytes)
	}
	return 0, 0
}

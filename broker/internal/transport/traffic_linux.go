package transport

import "golang.org/x/sys/unix"

// trafficOf returns the bytes that a TCP connection has received, and those that wait
// for its peer to take them. Both are 0 for a descriptor that is not such a connection.
func trafficOf(fd int) (received, unsent uint64) {
	if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
		return info.Bytes_received, uint64(info.Notsent_bytes)
	}
	return 0, 0
}

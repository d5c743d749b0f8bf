package transfer

import (
	"net"

	"golang.org/x/sys/unix"
)

// limitUnsent makes a blocked write return as soon as a little has left. Linux would
// otherwise wait for a third of a buffer of megabytes, and a slow link would seem stalled.
func limitUnsent(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 2*bufferSize)
		})
	}
}

//go:build !linux

package transfer

import "net"

func limitUnsent(net.Conn) {}

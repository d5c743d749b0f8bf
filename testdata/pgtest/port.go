package pgtest

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// FreePort returns a loopback TCP port that is the test's own, also while its server
// is stopped. It is below the range that the kernel hands out, and the UDP port of
// the same number is held as a lock against other tests, in any process.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 1000 {
		port := 20_000 + rand.N(10_000)
		address := "127.0.0.1:" + strconv.Itoa(port)
		lock, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { must(t, lock.Close()) })
		if listener, err := net.Listen("tcp", address); err == nil {
			must(t, listener.Close())
			return port
		}
	}
	t.Fatal("found no free port")
	return 0
}

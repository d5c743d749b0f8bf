package transport

// #include "batch.h"
import "C"

// keyLength is the size of a CURVE key in Z85.
const keyLength = C.KEY_LENGTH

// ClientKey returns the key with which a peer of the clients' port has connected, if it speaks CURVE.
// The key is a part of the peer's name, so the holder of one key cannot speak as that of another.
func ClientKey(peer string) (key string, isCurve bool) {
	if len(peer) <= keyLength || peer[0] != curve {
		return "", false
	}
	return peer[1 : 1+keyLength], true
}

// routingID returns the rest of the name of one of the socket's peers.
func (s *socket) routingID(peer string) string {
	if s.connections.keyed {
		return peer[min(len(peer), 1+keyLength):]
	}
	return peer[1:]
}

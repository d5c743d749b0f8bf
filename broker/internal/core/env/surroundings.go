package env

import (
	"net/netip"

	"github.com/evalbroker/evalbroker/protocol"
)

// Network is what the core must know of the broker's sockets. Its functions may be nil.
type Network struct {
	ClientsPort int // where nested jobs can be submitted without CURVE, or 0
	// AddressOf returns the host and port that a worker connects from, or "".
	AddressOf func(peer string) string
	// ClientAddress does the same for a client, and returns "" unless that has sent a hello.
	ClientAddress func(peer string) string
	// Identify says who a client is now, which changes with the settings.
	Identify func(peer string) Client
}

// Client returns who a client is now.
func (n *Network) Client(peer string) Client {
	if n.Identify == nil {
		return Client{}
	}
	return n.Identify(peer)
}

// SaidHello says whether a client has shown that it is not a ReCodEx one.
func (n *Network) SaidHello(peer string) bool {
	return n.ClientAddress != nil && n.ClientAddress(peer) != ""
}

// ClientHost returns the IP address of a client that has sent a hello, or "".
func (n *Network) ClientHost(peer string) string {
	if n.ClientAddress == nil {
		return ""
	}
	return Host(n.ClientAddress(peer))
}

// Host returns an address without its port, or "" if it is not a host and a port.
func Host(address string) string {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return ""
	}
	return at.Addr().String()
}

// A FileStore is the index of the broker's files. No call waits for a disk or a network.
type FileStore interface {
	// Keep adds a reference to a file, also to an absent one, and says whether it is stored.
	Keep(sum string) (stored bool)
	// Release takes back one Keep.
	Release(sum string)
	Has(sum string) bool
	// Listed says whether the store knows all its files yet. Until then, it may deny one that it has.
	Listed() bool
	// Refusal says why it takes no files, or is empty.
	Refusal() string
	// Refused says why it had no room for a referenced file just now, or is empty.
	Refused(sum string) string

	// These say how a peer with that IP address reaches the store. A plain client has no key.
	ForClient(host, key string) protocol.FileStore
	ForWorker(host string) protocol.FileStore
	Transfer(worker bool, host string) protocol.Transfer
}

// noFiles is the store of a core that was given none.
type noFiles struct{}

func (noFiles) Keep(string) bool                         { return false }
func (noFiles) Release(string)                           {}
func (noFiles) Has(string) bool                          { return false }
func (noFiles) Listed() bool                             { return true }
func (noFiles) Refusal() string                          { return "this broker has no file store" }
func (noFiles) Refused(string) string                    { return "" }
func (noFiles) ForClient(_, _ string) protocol.FileStore { return protocol.FileStore{} }
func (noFiles) ForWorker(string) protocol.FileStore      { return protocol.FileStore{} }
func (noFiles) Transfer(bool, string) protocol.Transfer  { return protocol.Transfer{} }

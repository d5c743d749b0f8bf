package core_test

import (
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
)

// A fileStore is the index of files in a script.
type fileStore struct {
	stored     []string
	references map[string]int
}

func (f *fileStore) Keep(sum string) bool {
	f.references[sum]++
	return f.Has(sum)
}

func (f *fileStore) Release(sum string)  { f.references[sum]-- }
func (f *fileStore) Has(sum string) bool { return slices.Contains(f.stored, sum) }
func (*fileStore) Listed() bool          { return true }
func (*fileStore) Refused(string) string { return "" }
func (*fileStore) Refusal() string       { return "" }

func (*fileStore) ForClient(_, _ string) protocol.FileStore { return protocol.FileStore{} }

func (*fileStore) ForWorker(string) protocol.FileStore {
	return protocol.FileStore{Grant: protocol.Grant{Address: "store:1"}}
}

func (*fileStore) Transfer(bool, string) protocol.Transfer {
	return protocol.Transfer{Address: "store:1", Pin: "pin"}
}

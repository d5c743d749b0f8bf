package commit

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/outbox"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A batch is records to be committed together. It names each record once, with its newest value.
type batch struct {
	records []store.Record
	index   map[uint64]int // by the kind above the key, which stays below 1<<56 for two thousand years
	bytes   int            // of all values that were put, also those that were replaced
}

func (b *batch) put(kind store.Kind, key uint64, value string) {
	which := uint64(kind)<<56 | key
	b.bytes += len(value)
	if i, again := b.index[which]; again {
		b.records[i].Value = value
		return
	}
	if b.index == nil {
		b.index = map[uint64]int{}
	}
	b.index[which] = len(b.records)
	b.records = append(b.records, store.Record{Kind: kind, Key: key, Value: value})
}

func (b *batch) reset() {
	if len(b.index) > 1024 { // clearing a map costs as much as it ever held
		b.index = nil
	}
	clear(b.index)
	b.records, b.bytes = outbox.Emptied(b.records), 0
}

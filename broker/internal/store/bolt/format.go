package bolt

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// FileName is the name of the bbolt file in a store's directory.
const FileName = "store.db"

const (
	format   = 2
	pageSize = 8 << 10
	keySize  = 1 + 8 // the kind and the key
	sumSize  = 4     // the checksum, in front of each value
)

// All kinds share one bucket, so each leaf page can be read without its parents.
var bucketName = []byte("records")

// The header is the record of kind 0 and key 0.
var headerKey = make([]byte, keySize)

type header struct {
	Format uint32 // first in every format
	ID     uint64 // random; ties a journal to this file
	Folded uint64 // the last commit that this file holds
	Open   bool   // the journal may hold later ones
	Tally  tally
}

// A tally sums up the records. It reveals those that are missing or stale,
// which their own checksums cannot.
type tally struct{ Records, Checksums uint64 }

func (t *tally) add(sum uint32)    { t.Records++; t.Checksums += uint64(sum) }
func (t *tally) remove(sum uint32) { t.Records--; t.Checksums -= uint64(sum) }

func (t tally) differences(found tally) error {
	switch {
	case t.Records != found.Records:
		return fmt.Errorf("%s should hold %d records, and %d are whole", FileName, t.Records, found.Records)
	case t != found:
		return fmt.Errorf("%s holds old versions of some records", FileName)
	}
	return nil
}

func (h header) record() store.Record {
	value, _ := binary.Append(nil, binary.BigEndian, h) // fails only for a type of no fixed size
	return store.Record{Value: string(value)}
}

type formatError uint32

func (e formatError) Error() string {
	return fmt.Sprintf("the store has format %d, and this evalbroker reads format %d; run a newer evalbroker", uint32(e), format)
}

func decodeHeader(r store.Record) (header, error) {
	var h header
	value := []byte(r.Value)
	if len(value) >= 4 && binary.BigEndian.Uint32(value) > format {
		return h, formatError(binary.BigEndian.Uint32(value))
	}
	_, err := binary.Decode(value, binary.BigEndian, &h)
	return h, err
}

func appendKey(b []byte, r store.Record) []byte {
	return binary.BigEndian.AppendUint64(append(b, byte(r.Kind)), r.Key)
}

func encodeValue(r store.Record) []byte {
	b := make([]byte, 0, sumSize+len(r.Value))
	return append(binary.BigEndian.AppendUint32(b, r.Checksum()), r.Value...)
}

func storedChecksum(value []byte) uint32 { return binary.BigEndian.Uint32(value) }

func decodeRecord(key, value []byte) (store.Record, error) {
	if len(key) != keySize || len(value) <= sumSize {
		return store.Record{}, errors.New("a record is unreadable")
	}
	r := store.Record{Kind: store.Kind(key[0]), Key: binary.BigEndian.Uint64(key[1:]), Value: string(value[sumSize:])}
	if r.Checksum() != storedChecksum(value) {
		return store.Record{}, fmt.Errorf("%s fails its checksum", r.Name())
	}
	return r, nil
}

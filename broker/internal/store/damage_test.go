package store

import (
	"hash/crc32"
	"testing"
)

func TestChecksumIsTheDocumentedOne(t *testing.T) {
	got := Record{Kind: Request, Key: 0x0102030405060708, Value: "job"}.Checksum()
	want := crc32.Checksum([]byte("\x05\x01\x02\x03\x04\x05\x06\x07\x08job"), crc32.MakeTable(crc32.Castagnoli))
	if got != want {
		t.Fatalf("checksum %08x, want %08x", got, want)
	}
}

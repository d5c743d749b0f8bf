package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"unsafe"
)

// ErrDamaged is wrapped by every error that reports damage to a store.
var ErrDamaged = errors.New("the store is damaged")

// Damaged returns the error for one finding, with what to do about it.
func Damaged(finding string) error {
	return fmt.Errorf("%w: %s; run `evalbroker store check`, then salvage it or restore a backup", ErrDamaged, finding)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is the CRC-32C of the record's kind, big-endian key and value, so a
// whole value in the wrong place fails it too. It is part of the store's format.
func (r Record) Checksum() uint32 {
	// By the table, because an array given to crc32.Update escapes to the heap.
	sum := ^uint32(0)
	sum = castagnoli[byte(sum)^byte(r.Kind)] ^ sum>>8
	for shift := 56; shift >= 0; shift -= 8 {
		sum = castagnoli[byte(sum)^byte(r.Key>>shift)] ^ sum>>8
	}
	return crc32.Update(^sum, castagnoli, unsafe.Slice(unsafe.StringData(r.Value), len(r.Value)))
}

var kindNames = map[Kind]string{
	Control: "control", Profile: "profile", Cordon: "mark", Reservation: "reservation",
	Request: "request", Status: "status", Report: "report", Worker: "worker",
}

// Name identifies the record in a message, as in "request 17".
func (r Record) Name() string {
	if name, ok := kindNames[r.Kind]; ok {
		return fmt.Sprintf("%s %d", name, r.Key)
	}
	return fmt.Sprintf("record %d of kind %d", r.Key, r.Kind)
}

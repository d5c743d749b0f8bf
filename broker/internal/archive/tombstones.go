package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/config"
)

// A Reason is the limit for which something was forgotten. The numbers are part of the store's format.
type Reason uint8

// The limits of the history.
const (
	MaxAge   Reason = 1
	MaxJobs  Reason = 2
	MaxBytes Reason = 3
	MinFree  Reason = 4
)

// Reasons lists every reason.
var Reasons = []Reason{MaxAge, MaxJobs, MaxBytes, MinFree}

// String returns the name of the setting.
func (r Reason) String() string {
	return map[Reason]string{MaxAge: "history.max_age", MaxJobs: "history.max_jobs", MaxBytes: "history.max_bytes", MinFree: "history.min_free"}[r]
}

// Forgotten returns the sentence for a job that a setting has taken away.
func Forgotten(setting string) string {
	return "It had finished, and the history has forgotten it because of " + setting + "."
}

// A tombstone says why an ID was forgotten. That of a batch's member also says how it is counted.
// Tombstones are numbered, and only the newest are kept.
var tombstoneColumns = []string{"number", "hash", "reason", "batch", "state", "ran"}

// tombstoneBytes is about what one takes on disk.
const tombstoneBytes = 64

// keptTombstones is how many there may be.
func keptTombstones(limits config.History) int64 {
	return min(max(limits.MaxBytes/(32*tombstoneBytes), 10_000), 1_000_000)
}

// trimTombstones deletes the oldest, and the empty batches that they stand for.
func (l *ledger) trimTombstones(kept int64) error {
	if l.forgotten <= kept {
		return nil
	}
	if err := l.exec(`DELETE FROM evalbroker_tombstones WHERE number <= ?`, l.forgotten-kept); err != nil {
		return err
	}
	return l.exec(`DELETE FROM evalbroker_batches WHERE emptied <= ?`, l.forgotten-kept)
}

// hashOf stands for an ID's key in a tombstone.
func hashOf(key []byte) uint64 {
	sum := sha256.Sum256(key)
	return binary.BigEndian.Uint64(sum[:]) >> 1
}

// whyForgotten returns the setting for each of the IDs that has a tombstone.
func whyForgotten(s session, ids []string) (map[string]string, error) {
	byHash, reasons := map[uint64]string{}, map[string]string{}
	for _, id := range ids {
		byHash[hashOf(idKey(id))] = id
	}
	var hash uint64
	var reason Reason
	for part := range slices.Chunk(slices.Collect(maps.Keys(byHash)), listLength) {
		err := s.each(`SELECT hash, reason FROM evalbroker_tombstones INDEXED BY evalbroker_tombstones_hash
			WHERE hash IN (`+numbers(part)+`) ORDER BY hash, number`, nil, []any{&hash, &reason}, func() error {
			reasons[byHash[hash]] = reason.String()
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return reasons, nil
}

// reviveMembers adds the forgotten members whose places the runs take, so that no ID counts twice.
func (l *ledger) reviveMembers(runs []Run, members map[place]member) error {
	keys := map[uint64]string{}
	wanted := map[place]bool{}
	for i := range runs {
		if b := l.batches[runs[i].Batch]; b != nil && b.Forgotten > 0 {
			at := placeOf(&runs[i])
			_, taken := members[at]
			keys[hashOf([]byte(at.key))], wanted[at] = at.key, !taken
		}
	}
	var number, hash uint64
	var batch []byte
	var state records.State
	var micros int64
	for part := range slices.Chunk(slices.Collect(maps.Keys(keys)), listLength) {
		var used []uint64
		err := l.each(`SELECT number, hash, batch, state, ran FROM evalbroker_tombstones
			WHERE hash IN (`+numbers(part)+`) AND batch IS NOT NULL`, nil, []any{&number, &hash, &batch, &state, &micros}, func() error {
			if at := (place{string(batch), keys[hash]}); wanted[at] {
				wanted[at], members[at] = false, member{state: state, ran: time.Duration(micros) * time.Microsecond}
				l.batches[at.batch].Forgotten--
				used = append(used, number)
			}
			return nil
		})
		if err == nil && len(used) > 0 {
			err = l.exec(`DELETE FROM evalbroker_tombstones WHERE number IN (` + numbers(used) + `)`)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package bolt

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/storetest"
)

func edit(t storetest.T, dir, name string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, name), change(data), 0o600))
}

func flip(text string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(text), []byte(strings.ToUpper(text))) }
}

func salvage(t storetest.T, dir string) (whole []store.Record, findings []string) {
	t.Helper()
	findings, err := Inspect(context.Background(), dir, func(r store.Record) error {
		whole = append(whole, r)
		return nil
	})
	must(t, err)
	return whole, findings
}

func expectDamage(t *testing.T, dir, want string) {
	t.Helper()
	if _, err := open(dir, smallJournal); !errors.Is(err, store.ErrDamaged) || !strings.Contains(err.Error(), want) {
		t.Fatalf("Open: %v, want damage with %q", err, want)
	}
}

func closedStore(t storetest.T, dir string, records []store.Record) string {
	s := openSmall(t, dir)
	for batch := range slices.Chunk(records, 100) {
		storetest.Commit(t, s, batch...)
	}
	must(t, s.Close())
	return dir
}

// crashedStore has its first record in the tree, and three commits in the journal.
func crashedStore(t *testing.T) (string, []store.Record) {
	dir := t.TempDir()
	s := openSmall(t, dir)
	var records []store.Record
	for i, word := range []string{"first", "second", "third", "fourth"} {
		records = append(records, store.Record{Kind: store.Request, Key: uint64(i), Value: word + strings.Repeat(".", 2*block-100)})
		storetest.Commit(t, s, records[i])
	}
	crash(t, s)
	return dir, records
}

func TestTornTailIsDropped(t *testing.T) {
	const last = block + 2*2*block // where the last entry starts
	for sector := last; sector < last+2*block; sector += 3 * 512 {
		dir, records := crashedStore(t)
		edit(t, dir, journalName, func(data []byte) []byte { clear(data[sector : sector+512]); return data })
		s := openSmall(t, dir)
		storetest.Expect(t, s, records[:3]...)
		records = append(records[:3], storetest.Requests(10, 2, 10)...)
		storetest.Commit(t, s, records[3])
		storetest.Commit(t, s, records[4])
		crash(t, s)
		expectIn(t, dir, records...)
	}
}

func TestDamageInsideTheJournalIsReported(t *testing.T) {
	for i, word := range []string{"second", "third"} {
		dir, records := crashedStore(t)
		edit(t, dir, journalName, flip(word))
		expectDamage(t, dir, "the journal has lost 1 commits")
		if whole, _ := salvage(t, dir); !slices.Equal(whole, slices.Delete(records, i+1, i+2)) {
			t.Errorf("salvaged %d records without the %s", len(whole), word)
		}
	}
}

func TestLostFilesAreReported(t *testing.T) {
	for _, name := range []string{FileName, journalName} {
		dir, _ := crashedStore(t)
		edit(t, dir, name, func(data []byte) []byte { return data[:2*pageSize] })
		expectDamage(t, dir, name)
		edit(t, dir, name, func([]byte) []byte { return nil })
		expectDamage(t, dir, name)
		must(t, os.Remove(filepath.Join(dir, name)))
		expectDamage(t, dir, name)
	}
}

func TestCleanStopNeedsNoJournal(t *testing.T) {
	want := storetest.Requests(1, 300, 10)
	dir := closedStore(t, t.TempDir(), want)
	must(t, os.Remove(filepath.Join(dir, journalName)))
	expectIn(t, dir, want...)
}

func TestDamagedRecordIsNamed(t *testing.T) {
	records := storetest.Requests(1, 300, 100)
	records[41].Value = "the one"
	dir := closedStore(t, t.TempDir(), records)
	edit(t, dir, FileName, flip("the one"))
	expectDamage(t, dir, "request 42 fails its checksum")
	if whole, _ := salvage(t, dir); !slices.Equal(whole, slices.Delete(records, 41, 42)) {
		t.Errorf("salvaged %d of 299 whole records", len(whole))
	}
}

func TestSalvageFindsLeavesUnderADamagedBranch(t *testing.T) {
	want := storetest.Requests(1, 1000, 100)
	dir := closedStore(t, t.TempDir(), want)
	edit(t, dir, FileName, func(data []byte) []byte {
		for page := range slices.Chunk(data, pageSize) {
			if pageType(page) == branchPage {
				copy(page[pageHead+8:], page[:8]) // its own first child, on which bbolt never ends
				native.PutUint16(page[10:], 1)
			}
		}
		return data
	})
	expectDamage(t, dir, "is used twice")
	if whole, _ := salvage(t, dir); !slices.Equal(whole, want) {
		t.Errorf("salvaged %d of %d whole records", len(whole), len(want))
	}
}

// Whatever is done to the file, the store is either exactly as it was or
// refused, and a salvage invents nothing.
func TestAnyDamageIsReportedOrHarmless(t *testing.T) {
	storetest.Seed(t, 300)
	want := append(storetest.Requests(1, 400, 100), storetest.Requests(1000, 1, 3*pageSize)...)
	clean, root := closedStore(t, t.TempDir(), want), t.TempDir()
	edit(t, clean, FileName, func(data []byte) []byte {
		m, _ := newestMeta(bytes.NewReader(data))
		return data[:m.Pages*pageSize]
	})
	rapid.Check(t, func(t *rapid.T) {
		dir := filepath.Join(root, "store")
		must(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(clean))))
		edit(t, dir, FileName, func(data []byte) []byte { return spoil(t, data) })
		whole, findings := salvage(t, dir)
		for _, r := range whole {
			if !slices.Contains(want, r) {
				t.Fatalf("salvage invented %s", r.Name())
			}
		}
		s, err := open(dir, smallJournal)
		if errors.Is(err, store.ErrDamaged) && len(findings) > 0 {
			return
		}
		must(t, err)
		storetest.Expect(t, s, want...)
		storetest.Commit(t, s, want...)
		storetest.Expect(t, s, want...)
		must(t, s.Close())
	})
}

func spoil(t *rapid.T, data []byte) []byte {
	pages := slices.Collect(slices.Chunk(data, pageSize))
	page := rapid.SampledFrom(pages).Draw(t, "page")
	switch rapid.IntRange(0, 5).Draw(t, "kind") {
	case 0:
		page[rapid.IntRange(0, pageSize-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
	case 1:
		clear(page)
	case 2:
		copy(page[8:], rapid.SampledFrom(pages).Draw(t, "other")[8:])
	case 3:
		return data[:rapid.IntRange(0, len(data)).Draw(t, "length")]
	default:
		page[rapid.IntRange(0, 63).Draw(t, "byte of the head")] = rapid.Byte().Draw(t, "value")
	}
	return data
}

func TestDamageUnderARunningStoreIsAnError(t *testing.T) {
	records := storetest.Requests(1, 1000, 100)
	dir := closedStore(t, t.TempDir(), records)
	s := openSmall(t, dir)
	must(t, os.Truncate(filepath.Join(dir, FileName), 2*pageSize))
	for _, err := range []error{
		s.Load(t.Context(), func(store.Record) error { return nil }), s.Commit(t.Context(), records), s.Close(),
	} {
		if !errors.Is(err, store.ErrDamaged) {
			t.Errorf("got %v, want damage", err)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := closedStore(t, t.TempDir(), nil)
	tree, err := openTree(filepath.Join(dir, FileName))
	must(t, err)
	must(t, tree.db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket(bucketName).Put(headerKey, encodeValue(header{Format: format + 1}.record()))
	}))
	must(t, tree.close())
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "has format 3") {
		t.Fatalf("Open: %v", err)
	}
}

func TestTheFirstCommitRaisesTheFormat(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir)
	must(t, err)
	defer s.Close()
	stored := func(change func(*header)) (h header) {
		must(t, s.tree.db.Update(func(tx *bbolt.Tx) (err error) {
			h, err = readHeader(tx.Bucket(bucketName))
			must(t, err)
			change(&h)
			return tx.Bucket(bucketName).Put(headerKey, encodeValue(h.record()))
		}))
		return h
	}
	stored(func(h *header) { h.Format = 1 })
	must(t, s.Commit(t.Context(), []store.Record{{Kind: store.Status, Key: 1, Value: "of the new format"}}))
	if h := stored(func(*header) {}); h.Format != format {
		t.Errorf("a store of format %d has a newer record", h.Format)
	}
}

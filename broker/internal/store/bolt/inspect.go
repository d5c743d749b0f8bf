package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// An inspection is what a reading of both files found.
type inspection struct {
	header     header
	hasHeader  bool
	hasJournal bool     // one that belongs to this file
	pending    []change // from the journal, oldest first
	last       uint64   // the number of the last commit
	findings   []string
}

func (in *inspection) report(format string, args ...any) {
	in.findings = append(in.findings, fmt.Sprintf(format, args...))
}

// inspect reads a store without changing it, and gives keep the whole records
// of the bbolt file. Damage is a finding, and not an error.
func inspect(dir *directory, keep func(store.Record)) (*inspection, error) {
	in := &inspection{}
	if err := in.readTree(dir.join(FileName), keep); err != nil {
		return nil, err
	}
	return in, in.readJournal(dir.join(journalName))
}

// inspectWhole is inspect for those who cannot go on after damage.
func inspectWhole(dir *directory) (*inspection, error) {
	in, err := inspect(dir, func(store.Record) {})
	if err == nil && len(in.findings) > 0 {
		err = store.Damaged(in.findings[0])
	}
	return in, err
}

func (in *inspection) readTree(path string, keep func(store.Record)) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		in.report("%s is missing", FileName)
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var found tally
	var headerErr error
	walkPages(f, info.Size(), func(key, value []byte) {
		switch r, err := decodeRecord(key, value); {
		case err != nil:
			in.report("%v", err)
		case r.Kind == 0:
			in.header, headerErr = decodeHeader(r)
			in.hasHeader = headerErr == nil
		default:
			found.add(storedChecksum(value))
			keep(r)
		}
	}, in.report)
	if errors.As(headerErr, new(formatError)) {
		return headerErr
	}
	if !in.hasHeader {
		in.report("the header of %s is lost, so the number of lost records is unknown", FileName)
	} else if err := in.header.Tally.differences(found); err != nil {
		in.report("%v", err)
	}
	return nil
}

func (in *inspection) readJournal(path string) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !in.hasHeader {
		in.guessHeader(data)
	}
	in.hasJournal = bytes.HasPrefix(data, label(in.header.ID, int64(len(data))))
	if !in.hasJournal && in.header.Open {
		in.report("the broker did not stop cleanly, and the journal with its last commits is missing, damaged or another store's")
	}
	// A torn entry with none after it is the commit that was never acknowledged.
	in.last = in.header.Folded
	for _, e := range readEntries(data, in.header.ID, in.header.Folded) {
		if e.commit != in.last+1 {
			in.report("the journal has lost %d commits before commit %d", e.commit-in.last-1, e.commit)
		}
		in.pending, in.last = appendChanges(in.pending, e.commit, e.batch), e.commit
	}
	return nil
}

// guessHeader lets a salvage replay the journal's last unbroken run of commits.
func (in *inspection) guessHeader(journal []byte) {
	if len(journal) < labelSize {
		return
	}
	in.header.ID = binary.BigEndian.Uint64(journal[len(journalMagic):])
	entries := readEntries(journal, in.header.ID, 0)
	for i, e := range entries {
		if i == 0 || e.commit != entries[i-1].commit+1 {
			in.header.Folded = e.commit - 1
		}
	}
}

// Inspect visits the whole records of the store in dir, in the order of a load,
// and returns what is wrong with it. It changes nothing, and refuses a store
// that is in use.
func Inspect(ctx context.Context, dir string, visit func(store.Record) error) (findings []string, err error) {
	defer func() { err = inDirectory(dir, err) }()
	d, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.unlock()) }()
	if d.isNew() {
		return nil, fmt.Errorf("no %s here; name a store's directory", FileName)
	}
	var all []change // as commit 0, so that the journal's changes win
	in, err := inspect(d, func(r store.Record) { all = append(all, change{Record: r}) })
	if err != nil {
		return nil, err
	}
	return in.findings, overlay(noRecords, newest(append(all, in.pending...)))(cancellable(ctx, visit))
}

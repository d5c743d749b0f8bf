package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/bolt"
	"github.com/evalbroker/evalbroker/broker/internal/store/memory"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
	"github.com/evalbroker/evalbroker/config"
)

// openStore opens an engine that one broker has to itself. A shared engine is
// reached by winning its lease.
func openStore(ctx context.Context, at StorePlace) (store.Store, error) {
	cfg := at.Store
	switch cfg.Engine {
	case config.EngineMemory:
		return memory.New(), nil
	case config.EngineDisk:
		var s store.Store
		err := unpackBackup(ctx, at)
		if err == nil {
			s, err = bolt.Open(cfg.Path)
		}
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
			return nil, fmt.Errorf("%w; set store.path to a directory that this user can write to", err)
		} else if err != nil {
			return nil, err
		}
		return s, nil
	}
	return nil, fmt.Errorf("store.engine: %q is neither %s nor %s", cfg.Engine, config.EngineDisk, config.EngineMemory)
}

// A StoreSummary says what a reading of a whole store found.
type StoreSummary struct {
	Records  int      // whole ones, of every kind
	Jobs     int      // live and finished
	Reports  int      // undelivered and parked
	Files    int      // whole ones in the file store
	Logs     int      // streams of attempts' logs
	LogsLeft int      // those that a copy left behind, since its target has no bucket
	Damage   []string // what is wrong, a sentence each; empty for a sound store
}

// A StorePlace is a store that no broker is using, with the bucket of its files and logs if it has one.
type StorePlace struct {
	Store config.Store
	Files config.Files
}

// Check reads all of the store, and changes nothing. Damage is in the summary, and is not an error.
func (p StorePlace) Check(ctx context.Context) (StoreSummary, error) {
	r := &storeReader{at: p, tolerant: true}
	err := r.Load(ctx, func(store.Record) error { return nil })
	return r.summary, err
}

// CopyTo copies the store to an empty one of either engine. The records arrive whole or not at
// all, and only after the files. It refuses a damaged source, and a source or target that is in use.
func (p StorePlace) CopyTo(ctx context.Context, to StorePlace) (StoreSummary, error) {
	return (&storeReader{at: p, target: &to}).copy(ctx)
}

// SalvageTo is [StorePlace.CopyTo] for a damaged source. It copies the records and files that
// are whole, and the summary's Damage says what it left.
func (p StorePlace) SalvageTo(ctx context.Context, to StorePlace) (StoreSummary, error) {
	return (&storeReader{at: p, target: &to, tolerant: true}).copy(ctx)
}

// CheckStore is [StorePlace.Check] for a store with no bucket.
func CheckStore(ctx context.Context, at config.Store) (StoreSummary, error) {
	return StorePlace{Store: at}.Check(ctx)
}

// CopyStore is [StorePlace.CopyTo] for stores with no bucket.
func CopyStore(ctx context.Context, from, to config.Store) (StoreSummary, error) {
	return StorePlace{Store: from}.CopyTo(ctx, StorePlace{Store: to})
}

// SalvageStore is [StorePlace.SalvageTo] for stores with no bucket.
func SalvageStore(ctx context.Context, from, to config.Store) (StoreSummary, error) {
	return StorePlace{Store: from}.SalvageTo(ctx, StorePlace{Store: to})
}

var errNotLasting = errors.New("only the disk and postgres engines have a store to work on; name a directory or a PostgreSQL URL")

// A storeReader loads a store that no broker is using, and sums it up.
type storeReader struct {
	at       StorePlace
	target   *StorePlace // nil for a check
	tolerant bool        // of damage
	needed   neededFiles
	summary  StoreSummary
	err      error
}

func (r *storeReader) copy(ctx context.Context) (StoreSummary, error) {
	to := r.target.Store
	err := errNotLasting
	switch to.Engine {
	case config.EngineDisk:
		err = bolt.Import(ctx, to.Path, r)
	case config.EnginePostgres:
		err = postgres.Import(ctx, to.URL, r)
	}
	if r.err != nil {
		err = r.err // without the target's name in front
	}
	return r.summary, err
}

// Load leaves out a status whose request is lost, since it is of no job.
func (r *storeReader) Load(ctx context.Context, visit func(store.Record) error) error {
	r.needed = newNeededFiles()
	var requests []uint64
	var orphans []string
	var targetErr error
	findings, err := r.inspect(ctx, func(record store.Record) error {
		switch record.Kind {
		case store.Request:
			requests = append(requests, record.Key)
			r.summary.Jobs++
		case store.Status:
			if _, found := slices.BinarySearch(requests, record.Key); !found {
				orphans = append(orphans, record.Name()+" has lost its request")
				return nil
			}
		case store.Report:
			r.summary.Reports++
		default:
		}
		r.needed.note(record)
		r.summary.Records++
		targetErr = visit(record)
		return targetErr
	})
	if targetErr != nil {
		return targetErr
	}
	r.summary.Damage = slices.Concat(findings, orphans)
	if err == nil && !r.tolerant && len(r.summary.Damage) > 0 {
		err = store.Damaged(r.summary.Damage[0])
	}
	if err == nil {
		err = r.readFiles(ctx)
	}
	if err == nil {
		err = r.readHistory(ctx, requests)
	}
	r.err = err
	return err
}

func (r *storeReader) inspect(ctx context.Context, visit func(store.Record) error) (findings []string, err error) {
	switch r.at.Store.Engine {
	case config.EngineDisk:
		return bolt.Inspect(ctx, r.at.Store.Path, visit)
	case config.EnginePostgres:
		return postgres.Inspect(ctx, r.at.Store.URL, visit)
	}
	return nil, errNotLasting
}

// Package access owns what the store keeps about callers: which tenant has uploaded which file,
// and which sessions have signed out. It knows no token and no key.
package access

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// sweepPause is how often the owners of files that have gone are forgotten.
const sweepPause = 10 * time.Minute

// Owners says which tenants have uploaded which files. A file is named by its content, and
// stored once for all. So a caller that is bound to a tenant must show that it has the content,
// by uploading it, before it may read the file or give it to a job.
type Owners struct {
	*env.Env
	keys     map[records.Owner]uint64 // of their records
	sweeping bool
}

// NewOwners returns Owners that know of no upload.
func NewOwners(e *env.Env) *Owners { return &Owners{Env: e, keys: map[records.Owner]uint64{}} }

// Restore takes a stored record.
func (ow *Owners) Restore(key uint64, value string) error {
	o, err := records.DecodeOwner(value)
	if err == nil {
		ow.keep(o, key)
	}
	return err
}

// Has says whether a caller may use a file.
func (ow *Owners) Has(by env.Caller, sum string) bool {
	return by.Tenant == "" || ow.keys[records.Owner{Tenant: by.Tenant, Sum: sum}] != 0
}

// Add notes that a caller has uploaded a file.
func (ow *Owners) Add(by env.Caller, sum string) {
	if !ow.Has(by, sum) {
		o, key := records.Owner{Tenant: by.Tenant, Sum: sum}, ow.Commit.NewKey()
		ow.keep(o, key)
		ow.Commit.Save(key, &o)
	}
}

func (ow *Owners) keep(o records.Owner, key uint64) {
	ow.keys[records.Owner{Tenant: strings.Clone(o.Tenant), Sum: strings.Clone(o.Sum)}] = key
	if !ow.sweeping {
		ow.sweeping = true
		ow.Clock.After(sweepPause, ow.sweep)
	}
}

func (ow *Owners) sweep() {
	clock.Each(ow.Clock, slices.Collect(maps.Keys(ow.keys)), func(o records.Owner) {
		if key, has := ow.keys[o]; has && ow.Files.Listed() && !ow.Files.Has(o.Sum) {
			delete(ow.keys, o)
			ow.Commit.Delete(store.Owner, key)
		}
	})
	ow.Clock.After(sweepPause, ow.sweep)
}

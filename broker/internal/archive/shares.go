package archive

import (
	"context"
	"math"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// SeveralTenants is the Tenant of a [Batch] whose runs belong to more than one.
const SeveralTenants = "\x00"

// Share returns the part of a batch that belongs to a tenant, or nil if there is none. That takes
// constant time, unless tenants share the batch's name. Forgotten members are then left out.
func (a *Archive) Share(ctx context.Context, b *Batch, tenant string) (*Batch, error) {
	switch {
	case b != nil && b.Tenant == shortName(tenant):
		return b, nil
	case b == nil || b.Tenant != SeveralTenants:
		return nil, nil
	}
	var share *Batch
	err := a.Scan(ctx, Query{Filter: api.Filter{Batch: b.Name, Tenant: tenant}}, func(r *Run) error {
		if share == nil {
			share = newBatch(r)
		}
		share.span(r)
		share.Counts[r.Outcome.State]++
		share.Ran += ran(r.Outcome)
		return nil
	})
	return share, err
}

// BatchesOf is [Archive.Batches] without those in which a tenant can have no share.
func (a *Archive) BatchesOf(ctx context.Context, tenant string, before uint64, limit int) (page []Batch, err error) {
	if tenant == "" {
		return a.Batches(ctx, before, limit)
	}
	if before == 0 {
		before = math.MaxInt64
	}
	err = a.engine.read(ctx, func(s session) (err error) {
		page, err = readBatches(s, `first_seq < ? AND tenant IN (?, ?) ORDER BY first_seq DESC LIMIT ?`,
			int64(before), []byte(shortName(tenant)), []byte(SeveralTenants), limit)
		return err
	})
	return page, err
}

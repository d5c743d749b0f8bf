package views

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/batches"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// LiveBatch returns what a batch has beside its archived runs. If tenant is not empty, only its runs count.
func (v *Views) LiveBatch(name, tenant string) batches.Live { return v.of.Batches.Named(name, tenant) }

// LiveBatches returns that for the batches whose live runs came last.
func (v *Views) LiveBatches(tenant string, limit int) []batches.Live {
	return v.of.Batches.Newest(tenant, limit)
}

// Demand returns the jobs that no connected worker would take, in the largest groups, and their number in all.
func (v *Views) Demand(limit int) (groups []api.Demand, total int) { return v.of.Queue.Demand(limit) }

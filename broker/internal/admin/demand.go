package admin

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func readDemand(c *core.Core, limit int) (page api.DemandPage) {
	page.Groups, page.Jobs = c.Demand(limit)
	return page
}

func (s *Server) demand(r *http.Request) (api.DemandPage, error) {
	limit, err := pageLimit(r, mostAtOnce)
	if err != nil {
		return api.DemandPage{}, err
	}
	return view(r.Context(), s, func(c *core.Core) (api.DemandPage, error) { return readDemand(c, limit), nil })
}

// Peers choose the names of classes, so these bound the series and the length of their label.
const demandSeries, demandLabelBytes = 20, 200

func (e exposition) demand(page api.DemandPage) {
	e.gauge("unmet_jobs", "Jobs that are ready, and that no connected worker would take.", float64(page.Jobs))
	byClass := map[string]int{}
	for _, d := range page.Groups {
		byClass[strings.ToValidUTF8(clip.To(d.Class, demandLabelBytes), "\ufffd")] += d.Jobs
	}
	metric := describeMetric("unmet_class_jobs", "Those jobs by class, for the 20 largest groups.", "class")
	for class, jobs := range byClass {
		e.to <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, float64(jobs), class)
	}
}

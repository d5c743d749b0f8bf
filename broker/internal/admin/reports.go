package admin

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// reportPageBytes is how much text ends a page of reports before its limit. The last
// chunk of the page may pass it.
const reportPageBytes = 4 << 20

func (s *Server) listReports(r *http.Request) (api.ReportPage, error) {
	parked := r.URL.Query().Get("parked")
	limit, limitErr := pageLimit(r, maxLimit)
	cursor, cursorErr := pageCursor(r)
	if err := cmp.Or(oneOf("parked", parked, "true", "false"), limitErr, cursorErr); err != nil {
		return api.ReportPage{}, err
	}
	page, bytes := api.ReportPage{Reports: []api.Report{}}, 0
	for {
		from, room := cursor, min(chunk, limit-len(page.Reports))
		reports, next, err := scan(r.Context(), s, from, room, func(c *core.Core, cursor uint64, limit int) ([]api.Report, uint64) {
			return c.Reports(parked == "true", cursor, limit)
		})
		for _, report := range reports {
			bytes += len(report.Job) + len(report.Message)
		}
		page.Reports, page.Next, cursor = append(page.Reports, reports...), nextCursor(next), next
		if err != nil || next == 0 || len(page.Reports) == limit || bytes >= reportPageBytes {
			return page, err
		}
	}
}

func (s *Server) settleReport(settle func(*core.Core, uint64) error) func(*http.Request) (api.Tally, error) {
	return func(r *http.Request) (api.Tally, error) {
		id, err := strconv.ParseUint(r.PathValue("id"), 10, 64)
		if err != nil {
			return api.Tally{}, invalid("want a report's number, not %.80q", r.PathValue("id"))
		}
		if err := noBody(r); err != nil {
			return api.Tally{}, err
		}
		return change(r.Context(), s, func(c *core.Core) (api.Tally, error) { return api.Tally{Count: 1}, settle(c, id) })
	}
}
